return missing
missing = 1
function global() end
KEYS = 1
redis.x = 1
_G.x = 1
return _G.missing
return _G[1]
return _G[{}]
return print
return io
return require
return dofile
return loadfile
return debug
return getfenv
return setfenv
return newproxy
return server
return os.time()
return os.execute == nil
setmetatable(_G, {})
setmetatable(math, nil)
rawset(_G, 'a', 1)
table.insert(math, 1)
getmetatable('').__index = nil
getmetatable(_G).__index = nil
string.len = nil
cjson.encode = nil
local s = '' s.x = 1
local t = setmetatable({}, {__newindex = math}) t.x = 1
local t return t.x
local t = {} return t.a.b
local t = {} return t[1][2]
local t, k = {}, 'a' return t[k].b
local t local function f() return t.x end return f()
local t t.x = 1
local t = {} t.a.b = 1
return (nil).x
return ARGV[9].x
local f f()
local t = {} t.f()
local t = {} t:m()
local t t:m()
redis.nothing()
local n = 5 n()
return (function() end)()()
local a return a + 1
local a = 'x' return 1 + a
local t = {} return t.n * 2
return {} - 1
return ARGV[3] / 2
return ARGV[9] % 2
return 2 ^ true
local s = 'x' return -s
local a return 'x' .. a
local a = {} return a .. 'x'
local a, b = {}, nil return a .. b
local t = {} return 'a' .. t.b .. 'c'
return 'a' .. true
local n = 1 return #n
return #nil
return 1 < '2'
return ARGV[1] > 5
return nil >= 1
return {} < {}
return true <= false
local t = {} t[nil] = 1
local t = {} t[0/0] = 1
return {[nil] = 1}
rawset({}, nil, 1)
return next({}, 'gone')
error('plain')
error('bare', 0)
error()
error(nil)
error(12)
error(true)
error({})
error({err = 'CODE detail'})
error({err = 5})
error('zero\0byte')
error(redis.error_reply('MY fault'))
local function f() error('up', 2) end
	
	f()
local function f() error('up', 3) end
	local function g() f() end
	g()
local function f() error('tail', 2) end
	local function g() return f() end
	g()
local a = 1
	
	local b = a +
	  nil
local t = {}
	redis.call('echo',
	  t.a.b)
local function f()
	  local x
	  return x.y
	end
	f()
assert(false)
assert(nil, 'why')
assert(false, {})
assert()
return {assert(1, 2, 3)}
return {pcall(error, 'x')}
return {pcall(error, {err = 'E x'})}
return {pcall(error, {1})}
return {pcall(error)}
return {pcall(function(...) return ... end, 1, 2)}
return {pcall(function() error('in', 2) end)}
return {pcall(function() local t return t.x end)}
return {pcall(nil)}
return {pcall(string.rep)}
return {pcall(pcall, error, 'x')}
pcall(error, 'x') error('after')
return {xpcall(function() return 1, 2 end, error)}
return {xpcall(function() error('x') end, function(e) return 'saw ' .. e, 2 end)}
return {xpcall(function() error({err = 'x'}) end, type)}
return {xpcall(error, function() error('again') end)}
return {xpcall(error, 5)}
return xpcall(error)
return ('x'):rep({})
local t = {rep = string.rep} return t:rep(1)
local r = string.rep return r()
table.sort({1, 'a'})
table.sort({3, 2, 1}, function() error('cmp') end)
return 1 +
x x
x
return 'a
return 'a
	b'
return [[a
--[[ a
return [=a
return [[ a [[ b ]]
return '\256'
return 1x
return 1..2
return 0x
return 1e+
return @
return a ~ b
return 1 != 2
if true then
if true then
	local a = 1
	
if true return 1 end
while true return end
for i = 1, 2 do
return (1
return {1, 2
return {1 2}
return f(1, 2
return t[1
return {1,, 2}
local 1
local a = = 1
return a.1
return 1 return 2
end
; return 1
local a = 1;; return a
repeat local a = 1
local function f() return ... end
::label:: return 1
goto done
local a = 1 a += 1
