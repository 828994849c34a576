local o = {} for k in pairs{a = 1, b = 2, c = 3, d = 4, e = 5} do o[#o + 1] = k end return o
local t, o = {}, {} for _, k in ipairs{'tokens', 'last_update', 'capacity', 'rate', 'ttl', 'remaining', 'reset'} do t[k] = 1 end for k in pairs(t) do o[#o + 1] = k end return o
local t, o = {}, {} for i = 1, 40 do t['a rather long key that passes thirty-two bytes: ' .. i] = i end for _, v in pairs(t) do o[#o + 1] = v end return o
local t, o = {}, {} for i = 20, 1, -1 do t[i * 3] = i end for k in pairs(t) do o[#o + 1] = k end return o
local o = {} for k in pairs{10, 20, [0] = 1, [-1] = 1, [2.5] = 1, [true] = 1, [false] = 1, x = 1, [1e10] = 1} do o[#o + 1] = tostring(k) end return o
math.randomseed(1) local t, o = {}, {} for i = 1, 3000 do local k = math.random(60) if k % 3 == 0 then k = 'k' .. k end t[k] = math.random(3) > 1 and i or nil if i % 100 == 0 then o[#o + 1] = #t end end for k in pairs(t) do o[#o + 1] = k end return o
math.randomseed(2) local o = {} for round = 1, 60 do local t = {} for i = 1, round do t[math.random(20)] = math.random(5) > 1 or nil end local s = #t .. ':' for k in pairs(t) do s = s .. k .. ',' end o[round] = s end return redis.sha1hex(table.concat(o))
return {#{1, 2, nil, 4}, #{1, nil, 3, nil}, #{nil, nil, 3}, #{nil}, #{n = 1}, #{[1] = 1, [2] = 2, [4] = 4}, #{1, 2, 3, nil, 5, nil, nil, 8}}
return {#{1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,nil,17}, #{1,2,3,4,5,6,7,8,nil,10,11,12,13,14,15,16,17}, #{unpack({1, nil, 3}, 1, 3)}}
return {{[1] = 'field', 'item'}, {'item', [1] = 'field'}}
local t = loadstring('return {' .. string.rep('7,', 120) .. '[1] = 1, [110] = 1}')() return {#t, t[1], t[110]}
local t = {a = 1, b = 2, c = 3, 4, 5} for k in pairs(t) do t[k] = nil end return next(t) == nil
local t = {} t[1.0], t['1'], t[-0] = 'n', 's', 'z' return {t[1], t['1'], t[0]}
local k, f = {}, function() end local t = {[k] = 1, [f] = 2, [cjson.null] = 3} return {t[k], t[f], t[cjson.null], t[{}] == nil, t[nil] == nil, t[0/0] == nil}
local o = {} for i, v in ipairs{1, 2, nil, 4} do o[i] = v end return o
return {next({}), next({7}), next({7}, 1)}
local t = {} table.insert(t, 'a') table.insert(t, 1, 'b') table.insert(t, 3, 'c') table.insert(t, 2, 'd') return t
local t = {1} table.insert(t, 5, 'far') table.insert(t, 0, 'zero') return {t[0], t[1] == nil, t[2], t[5]}
table.insert({})
table.insert({}, 1, 2, 3)
table.insert(nil, 1)
local t = {1, 2, 3, 4} return {table.remove(t), table.remove(t, 1), select('#', table.remove(t, 9)), select('#', table.remove({})), t}
return {table.concat({}), table.concat({1, 'a', 2.5}, ', '), table.concat({1, 2, 3}, '', 2), table.concat({1, 2, 3}, 0, 1, 2), table.concat({1}, 'x', 3, 2)}
return table.concat({1, {}, 3})
return table.concat({1}, '', 1, 2)
return {table.maxn{}, table.maxn{1, 2, [10] = 1, x = 1}, tostring(table.maxn{[2.5] = 1}), table.getn{1, 2}}
table.setn({}, 1)
local o = {} table.foreachi({'a', 'b'}, function(i, v) o[i] = v .. i end) return {o, table.foreach({x = 1}, function(k, v) return k .. v end)}
local t = {5, 2, 8, 1, 9, 3, 3, 7} table.sort(t) return t
local t = {'pear', 'apple', 'fig'} table.sort(t, function(a, b) return a > b end) return t
local t, o = {}, {} for i = 1, 50 do t[i] = {id = i, rank = i * 7 % 5} end table.sort(t, function(a, b) return a.rank < b.rank end) for i, v in ipairs(t) do o[i] = v.id end return o
table.sort({1, 2, 3, 4, 5}, function() return true end)
table.sort({1, 1, 1, 1, 1}, function(a, b) return a <= b end)
table.sort({}, 1)
local base = {greet = function(self) return 'hi ' .. self.name end} base.__index = base return setmetatable({name = 'x'}, base):greet()
local t = setmetatable({}, {__index = function(_, k) return k .. '!' end}) return {t.a, t[1], rawget(t, 'a') == nil}
local log = {} local t = setmetatable({old = 1}, {__newindex = function(t, k, v) log[#log + 1] = k rawset(t, k, v) end}) t.old = 2 t.new = 1 t.new = 2 return log
local store = {} local t = setmetatable({}, {__newindex = store}) t[1] = 'v' return {t, store}
local t = {} setmetatable(t, {__index = t}) return t.x
local t = {} setmetatable(t, {__newindex = t}) t.x = 1
local t = setmetatable({}, {__index = 5}) return t.x
local m = {} for _, e in ipairs{'add', 'sub', 'mul', 'div', 'mod', 'pow', 'unm', 'concat'} do m['__' .. e] = function(a, b) return e .. type(a) .. type(b) end end local t = setmetatable({}, m) return {t + 1, 1 - t, t * t, '2' / t, t % 1, t ^ 1, -t, t .. 'a', 1 .. t, 'a' .. 'b' .. t}
local m = {__eq = function() return 1 end} local a, b, c = setmetatable({}, m), setmetatable({}, m), setmetatable({}, {__eq = function() return true end}) return {a == b, a ~= b, a == c, a == 1}
local m = {__lt = function(a, b) return a.v < b.v end} local a, b = setmetatable({v = 1}, m), setmetatable({v = 2}, m) return {a < b, a > b, a <= b, a >= b}
local m = {__le = function() return true end} local a = setmetatable({}, m) return {a <= a, pcall(function() return a < a end)}
local t = setmetatable({}, {__call = function(self, a, b) return a + b, self ~= nil end}) local function f() return t(3, 4) end return {t(1, 2), f()}
return #setmetatable({1}, {__len = function() return 9 end})
return tostring(setmetatable({}, {__tostring = function() return 'custom' end}))
local t = setmetatable({}, {__metatable = 'locked'}) return {getmetatable(t), pcall(setmetatable, t, {})}
return {getmetatable('').__index == string, getmetatable(1) == nil, getmetatable({}) == nil}
setmetatable({}, 1)
setmetatable({})
setmetatable(1, {})
local t = setmetatable({}, {__index = function() error('deep', 2) end})
	return t.x
