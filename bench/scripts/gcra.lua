-- GCRA in a string. ARGV: burst, milliseconds between two calls.
local burst, interval = tonumber(ARGV[1]), tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local free_at = math.max(tonumber(redis.call('GET', KEYS[1])) or now, now) + interval
local early = free_at - burst * interval - now
if early > 0 then
  return {0, 0, early}
end
redis.call('SET', KEYS[1], free_at, 'PX', free_at - now)
return {1, math.floor(-early / interval), 0}
