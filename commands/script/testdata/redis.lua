return
return nil
return true
return false
return 'a\r\n\0b'
return 1, 2
return {}
return {1, 'a', true, false, {2, {}}, nil, 3}
return {type, cjson.null, 1}
return {x = 1, 7}
return setmetatable({}, {__index = function() return 1 end})
return {ok = 'fine'}
return {ok = 'two\r\nlines\0more'}
return {ok = 1}
return {err = 'CODE detail'}
return {err = 'word'}
return {err = ''}
return {err = '-dash'}
return {err = 'two\r\nlines\r\n'}
return {err = '\nstart'}
return {err = 1, 5}
return {err = 'E x', ok = 'y'}
return {1, {err = 'E inner'}, {ok = 'inner'}}
return {{double = 3.5}, {double = 3}, {double = 1e100}, {double = 1/0}, {double = -1/0}, {double = 0/0}, {double = 1/3}, {double = 1e-7}, {double = '1'}, {double = 2^63}}
local z = 0 return {double = -z}
return {{big_number = '123456789012345678901234567890'}, {big_number = 'a\r\nb'}, {big_number = 1}}
return {{verbatim_string = {format = 'txt', string = 'hi'}}, {verbatim_string = {format = 'markdown', string = ''}}, {verbatim_string = {format = 'a', string = 'b'}}, {verbatim_string = {string = 'b'}}}
return {map = {a = 1, b = {2}, [3] = false}}
return {{set = {a = true, b = 1}}, {map = {}}, {set = {}}, {map = 1}}
redis.setresp(3) return {true, false, 1}
redis.setresp(3) redis.setresp(2) return {true, false, 1}
redis.setresp(4)
redis.setresp()
redis.setresp('x')
return {redis.call('set', KEYS[1], 'v'), redis.call('get', KEYS[1]), redis.call('get', KEYS[2]), redis.call('incr', KEYS[2]), redis.call('decrby', KEYS[2], 5)}
return {redis.call('ping').ok, type(redis.call('get', KEYS[1])), redis.call('lpop', KEYS[1], 2) == false, #redis.call('mget', KEYS[1], KEYS[2])}
redis.call('set', KEYS[1], '9223372036854775806') return tostring(redis.call('incr', KEYS[1]))
redis.call('hset', KEYS[1], 'a', 1, 'b', 2.5) return {redis.call('hgetall', KEYS[1]), redis.call('hmget', KEYS[1], 'b', 'none', 'a')}
redis.setresp(3) redis.call('hset', KEYS[1], 'a', 1, 'b', 2, 'c', 3) local h = redis.call('hgetall', KEYS[1]) return {h.map.b, h, redis.call('get', KEYS[2]) == nil, redis.call('hmget', KEYS[1], 'b', 'none', 'a')}
redis.setresp(3) redis.call('hset', KEYS[1], 'a', 1, 'b', 2) return {#redis.call('hmget', KEYS[1], 'a', 'none', 'b'), #redis.call('hmget', KEYS[1], 'none', 'none', 'b')}
redis.setresp(3) redis.call('zadd', KEYS[1], 1.5, 'a', 'inf', 'b') return {redis.call('zscore', KEYS[1], 'a'), redis.call('zrange', KEYS[1], 0, -1, 'withscores')}
redis.setresp(3) redis.call('sadd', KEYS[1], 1, 2) local s = redis.call('smembers', KEYS[1]) return {s.set['1'], s}
redis.call('set', KEYS[1], 'v')
	redis.call('hget', KEYS[1], 'f')
redis.call('set', KEYS[1], 'v') return redis.pcall('incr', KEYS[1])
redis.call('set', KEYS[1], 'v') return cjson.encode(redis.pcall('incr', KEYS[1]))
redis.call('set', KEYS[1], 'v') return {pcall(redis.call, 'incr', KEYS[1])}
redis.call('set', KEYS[1], 'v') return {xpcall(function() redis.call('incr', KEYS[1]) end, type)}
local call = redis.call return call(unpack{'echo', 'a\0b'})
redis.call()
redis.call('get', {})
redis.call('get', nil)
redis.call('set', KEYS[1], true)
return redis.pcall()
return cjson.encode(redis.pcall('get', {}))
return {redis.error_reply('word'), redis.error_reply('CODE detail'), redis.error_reply('-CODE detail\r\n'), redis.error_reply(''), redis.error_reply(1), redis.error_reply(), redis.error_reply(' lead')}
return {redis.status_reply('FINE'), redis.status_reply(1), redis.status_reply('a', 'b'), redis.status_reply('x').ok}
return {redis.sha1hex(''), redis.sha1hex('abc'), redis.sha1hex(12), redis.sha1hex({})}
return redis.sha1hex()
return select('#', redis.log(redis.LOG_DEBUG, 'a', 1, {}))
redis.log(1)
redis.log('a', 'b')
redis.log(4, 'b')
return {redis.LOG_DEBUG, redis.LOG_VERBOSE, redis.LOG_NOTICE, redis.LOG_WARNING, redis.REPL_NONE, redis.REPL_AOF, redis.REPL_SLAVE, redis.REPL_REPLICA, redis.REPL_ALL}
return {redis.REDIS_VERSION:sub(1, 4), math.floor(redis.REDIS_VERSION_NUM / 256)}
return {redis.replicate_commands(), redis.breakpoint(), select('#', redis.debug('x')), select('#', redis.set_repl(redis.REPL_ALL))}
redis.set_repl()
redis.set_repl(9)
return redis.acl_check_cmd('get', 'k')
return redis.acl_check_cmd()
local o = {} for _, lib in ipairs{redis, table, math, os, cjson, struct, bit} do local names = {} for name in pairs(lib) do names[#names + 1] = name end table.sort(names) o[#o + 1] = table.concat(names, ' ') end return o
#!lua
	return 1
#!lua flags=no-writes,allow-oom,allow-stale,no-cluster,allow-cross-slot-keys
	error('line two')
#!lua flags=
	return 1
#!lua   flags=no-writes  flags=allow-oom
	return 1
#!lua
#!python
	return 1
#! lua
	return 1
#!LUA
	return 1
#!lua flags=fast
	return 1
#!lua flags=no-writes,
	return 1
#!lua name=x
	return 1
 #!lua
	return 1
