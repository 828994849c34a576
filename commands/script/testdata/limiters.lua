-- A token bucket in a hash.
	local capacity, rate, now = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[4])
	local state = redis.call('HMGET', KEYS[1], 'tokens', 'at')
	local tokens = tonumber(state[1]) or capacity
	local at = tonumber(state[2]) or now
	tokens = math.min(capacity, tokens + math.max(0, now - at) * rate)
	local allowed = 0
	if tokens >= 1 then
	  tokens, allowed = tokens - 1, 1
	end
	redis.call('HSET', KEYS[1], 'tokens', tokens, 'at', now)
	redis.call('PEXPIRE', KEYS[1], math.ceil(capacity / rate * 1000))
	return {allowed, math.floor(tokens)}
-- A log in a sorted set.
	local limit, window, now = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[4])
	redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - window)
	local used = redis.call('ZCARD', KEYS[1])
	if used >= limit then
	  return {0, 0}
	end
	redis.call('ZADD', KEYS[1], now, ARGV[3] .. ':' .. used)
	redis.call('PEXPIRE', KEYS[1], window * 1000)
	return {1, limit - used - 1}
-- The generic cell rate algorithm in a string.
	local burst, interval, now = tonumber(ARGV[1]), 1 / tonumber(ARGV[2]), tonumber(ARGV[4])
	local due = math.max(tonumber(redis.call('GET', KEYS[1])) or now, now) + interval
	local slack = now - (due - burst * interval)
	if slack < 0 then
	  return {0, 0, tostring(-slack)}
	end
	redis.call('SET', KEYS[1], due, 'EX', math.ceil(due - now))
	return {1, math.floor(slack / interval), tostring(due - now)}
