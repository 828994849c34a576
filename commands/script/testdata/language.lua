local a, b = 1, 2 a, b = b, a return {a, b}
local last, tokens, now = 1, 5, 4 last, tokens = now, tokens + (now - last) return {last, tokens}
local a, b, c = 1 local d, e = 1, 2, 3 return {a, b == nil, c == nil, d, e}
local t, i = {}, 1 i, t[i] = i + 1, 20 return {i, t[1], t[2]}
local t, i = {}, 1 t[i], i = 20, i + 1 return {i, t[1], t[2]}
local a a, a = 1, 2 return a
local function f() return 1, 2, 3 end local a, b, c, d = f(), f() return {a, b, c, d}
local function f() return 1, 2, 3 end return {{f()}, {(f())}, {f(), 9}, {9, f()}, {f(), x = 1}}
local function f() end return {select('#', f()), select('#', (f())), select('#', f(), f())}
local n = 0 local function f() n = n + 1 end local a = 1, f(), f() return n
local x = 1 local x = x + 1 do local x = x * 10 end return x
local f = function() return f end return f()
local function f(n) if n < 2 then return n end return f(n - 1) + f(n - 2) end return f(15)
local function count() local n = 0 return function() n = n + 1 return n end end local a, b = count(), count() return {a(), a(), b(), a()}
local fs = {} for i = 1, 3 do fs[i] = function() i = i + 1 return i end end return {fs[1](), fs[1](), fs[2](), fs[3]()}
local fs = {} for k, v in ipairs{'a', 'b'} do fs[k] = function() return k .. v end end return {fs[1](), fs[2]()}
local fs, i = {}, 0 while true do i = i + 1 local j = i fs[i] = function() return j end if i == 3 then break end end local z = 9 return {fs[1](), fs[2](), fs[3]()}
local fs, i = {}, 0 repeat i = i + 1 local j = i fs[i] = function() return j end until j == 2 return {fs[1](), fs[2]()}
local function pair() local v = 0 return function(x) v = x end, function() return v end end local set, get = pair() set(7) return get()
local a = 1 local function f() return function() return function() a = a + 1 return a end end end return {f()()(), f()()(), a}
local n = 1 local function bump() n = n + 1 end pcall(function() bump() error('x') end) bump() return n
local g pcall(function() local kept = 5 g = function() kept = kept + 1 return kept end error() end) local a, b, c = 1, 2, 3 return {g(), g()}
local x = 1 local function f() x = 10 return 1 end local y = x + f() x = 1 return {y, x .. f()}
local function f(...) return select('#', ...), ... end return {f(), f(nil, nil)}
local function f(a, b, ...) local t = {...} return {a, b, #t, (...)} end return {f(1), f(1, 2), f(1, 2, 3, 4)}
local function f(...) local a, b = ... return b end return f(1, 2, 3)
local function f(...) return {arg.n, arg[1], arg[2]} end return f('a', 'b')
local function f(...) local t = ... return arg == nil end return f('a')
return select('#', ...)
return {select(2, 'a', 'b', 'c'), select(-1, 'a', 'b', 'c'), select(9, 'a')}
return select(0)
return select(-3, 1)
return {unpack({1, 2, 3}, 2)}
return {select('#', unpack({}, 1, 3)), select('#', unpack({1}, 3, 1)), unpack({[-1] = 'a', [0] = 'b'}, -1, 0)}
return unpack({}, 1, 1e6)
return select('#', unpack({}, 1, 7997))
return select('#', unpack({}, 1, 7998))
return unpack({}, -2^31, 2^31 - 1)
local function loop(n, sum) if n == 0 then return sum end return loop(n - 1, sum + n) end return loop(50000, 0)
local function f(n, ...) if n == 0 then return ... end return f(n - 1, n, ...) end return {f(5)}
local function deep(n) if n == 0 then return 0 end return 1 + deep(n - 1) end return deep(10000)
local o = {} for i = 10, 1, -3 do o[#o + 1] = i end for i = 1, 0 do o[#o + 1] = 0 end for i = '1', '2' do o[#o + 1] = i end return o
local o = {} for i = 0.1, 0.5, 0.1 do o[#o + 1] = string.format('%.17g', i) end return o
local n = 0 for i = 1, 3 do i = 10 n = n + 1 end return n
for i = 'a', 2 do end
for i = 1, {} do end
for i = 1, 2, nil do end
for k in 5 do end
for k in pairs(nil) do end
for k in next, 5 do end
local function range(n) return function(_, i) if i < n then return i + 1, i * i end end, nil, 0 end local o = {} for i, sq, none in range(4) do o[i] = none or sq end return o
local o = {} for i = 1, 3 do for j = 1, 3 do if j == 2 then break end o[#o + 1] = i * 10 + j end end return o
local function f() for i = 1, 5 do while true do repeat return i until false end end end return f()
local function kind(n) if n < 0 then return 'neg' elseif n == 0 then return 'zero' elseif n < 10 then return 'small' else return 'big' end end return {kind(-1), kind(0), kind(5), kind(50)}
return {nil or 1, false or 2, 1 and 2, (nil and 1) == nil, (false and 1) == false, 0 and 'zero', '' and 'empty', not nil, not 0, nil or false or 3}
local t = {a = {b = {}}} function t.a.b.f(x) return x end function t.a.b:m(x) return self == t.a.b and x end return {t.a.b.f(1), t.a.b:m(2)}
local function f(x) return type(x) end return {f'a', f{}, f[[b]], ('x'):rep(2), #'abc', #{1, 2}}
local goto, goto_ = 1, 2 local t = {goto = 3, goto_ = 4} function t:goto__() return 5 end return {goto, goto_, t['goto'], t.goto_, t:goto__(), t['goto__'](), 'goto'}
return {'\a\b\f\n\r\t\v\\\"\'', '\65\066\0671', '\q\x41', "it's", '\255\0'}
return {[[a\n"b"]], [==[x]]y]=]z]==], [[]]}
return [[
	first
	second]]
return 'a\
	b'
--[[ long
	comment ]] --[==[ ]] ]==] return 1 -- the end
--[= not a long comment
	return 2
--[
	return 3
local t = {1, 2; 3, a = 1; } ; return t ;
return {type(nil), type(1), type(''), type({}), type(type), type(true), type(cjson.null), _VERSION}
return {tostring(nil), tostring(true), tostring(cjson.null), tostring({}):sub(1, 9), tostring(type):sub(1, 12)}
return type()
return tostring()
return {rawequal('a', 'a'), rawequal({}, {}), rawget({5}, 1), rawset({}, 1, 2)}
return {_G.math == math, _G._G == _G, _G.KEYS[1], _G['ARGV'][3], rawget(_G, 'none') == nil, math.none == nil}
local math = {floor = function() return 'mine' end} local KEYS = {'also'} return {math.floor(1), KEYS[1]}
KEYS[1] = 'changed' KEYS.x = 1 ARGV[2] = nil table.insert(KEYS, 'more') setmetatable(ARGV, {__index = function() return 'meta' end}) return {KEYS, ARGV[2], ARGV[9]}
return {KEYS, ARGV, #KEYS, #ARGV, KEYS.x == nil, ARGV[9] == nil, ARGV[0] == nil, ARGV[1.5] == nil}
return {loadstring('return 1 + ...')(2), loadstring('return KEYS[1]')(), loadstring('return 1 +')}
return {select(2, loadstring('return 1 +')), select(2, loadstring('x x', '=name')), select(2, loadstring('?', 'line one\nline two'))}
return loadstring('error("inner")')()
local parts, i = {'return ', 4, '2'}, 0 return load(function() i = i + 1 return parts[i] end)()
return {collectgarbage(), collectgarbage('collect'), type(collectgarbage('count')), type(gcinfo()), type(os.clock())}
return collectgarbage('what')
local function f()
	  (function() end)()
	  return 1
	end
	local a
	(f)()
	return f()
local a = 1 do local a = 2 local function f(a) return a end a = f(3) end for a = 5, 5 do end return a
