return {1, -1, 3.99, -3.99, 1e15, 2^53, 2^62, 0.5}
return {1e300, -1e300, 0/0, 2^63, -2^63, 1/0}
return {tostring(0), tostring(1e14), tostring(1e14-1), tostring(1e15), tostring(123456789012345678)}
local z = 0 return {tostring(-z), tostring(z*-1), 1/-z..''}
return {0.1 ..'', 1/3 ..'', 1e-4 ..'', 1e-5 ..'', 1e100 ..'', 2^53 ..'', 100000000000000.5 ..'', 1234.5678e10 ..''}
return {tostring(1/0), tostring(-1/0), tostring(0/0), tostring(-(0/0)), tostring(math.huge - math.huge)}
return {1700000000.123456 ..'', 1700000000123456 ..'', 99999999999999.9 ..'', 0.30000000000000004 ..''}
local o = {} for i, n in ipairs{0, 1, -1, 0.1, 1/3, 1e15, 1e17, 2^53, 2^62, 2^63, -2^62, 1e19, 1e21, 1e22, 1e100, 123456789e15} do o[i] = redis.call('echo', n) end return o
local o = {} for i, n in ipairs{1e-3, 1e-4, 1e-6, 1e-7, 1.5e-5, 1.25e-5, 1.2345e-4, 0.0012345678, 5e-324, 1.7976931348623157e308, -2.5e-10} do o[i] = redis.call('echo', n) end return o
local o = {} for i, n in ipairs{1700000000.123456, 1700000000.1234567, 12345.1234567, 1234.1234567, 12345.123456, -99.5, 1700000000123.5, 0.1+0.2} do o[i] = redis.call('echo', n) end return o
local z = 0 return {redis.call('echo', -z), redis.call('echo', 1/z), redis.call('echo', -1/z), redis.call('echo', z/z), redis.call('echo', -(z/z))}
return {0x10, 0XfF, 1e2, 1E+2, 250e-1, .5e1, 5., 007, 010, 0x7fffffffffff, 00.5e1, 0x1p4}
return tostring(1e999)
local o = {} for i, s in ipairs{'1e3', ' 12 ', '0x1A', '-0x10', '+5', '.5', '5.', '1e', '', ' ', '1 2', '0x', 'e1', '.', '-', '1_000', '1e+2', '\t7\n'} do o[i] = tostring(tonumber(s)) end return o
local o = {} for i, s in ipairs{'inf', '-Infinity', 'nan', '-nan', 'infx', '0x1p4', '0x.8', '0x1.8p1', '1e400', '1e-400', '12\0', '\0', '0b1', '1f', '--1', '0x1_0'} do o[i] = tostring(tonumber(s)) end return o
local o = {} for i, s in ipairs{'9007199254740993', '9999999999999999999', '18446744073709551617', '1700000000.1234567', '0.1', '123456.789012345678', '0.000000000000000001'} do o[i] = string.format('%.17g', tonumber(s)) end return o
return {tonumber('ff', 16), tonumber('0xff', 16), tonumber('z', 36), tonumber('101', 2), tonumber(' 17 ', 8), tonumber(11, 2), tonumber('10', 10), tostring(tonumber('8', 8)), tostring(tonumber('-1', 16)), tostring(tonumber('', 16)), tostring(tonumber('1.5', 16))}
return tonumber('1', 99)
return tonumber()
return {tostring(tonumber(nil)), tostring(tonumber(false)), tostring(tonumber({}))}
return tonumber({}, 16)
return {5 % 3, -5 % 3, 5 % -3, tostring(5.5 % 2), tostring(5 % 0), tostring(5 % math.huge), tostring(-5 % math.huge)}
return {2^10, tostring(2^-1), tostring(2^0.5), -2^2, 2^3^2, tostring((-8)^(1/3)), 0^0, string.format('%.17g', 10^30), string.format('%.17g', 10^-5)}
return {'10' + 5, '3' * '4', -'2', '0x10' + 0, ' 1e1 ' / 2, 10 .. 20, ARGV[1] - 1, ARGV[2] * 2, '7' % '4', '2' ^ '3'}
return {1 + 2 * 3 - 4 / 2, (1 + 2) * 3, 1 .. 2 + 3, -3 % 5, not 1 == 2, 7 - 2 - 1, 8 / 2 / 2}
return {math.floor(-2.5), math.ceil(-2.5), math.floor('3.7'), math.abs(-4), math.sqrt(81), tostring(math.ceil(-0.5))}
return {math.max(1, 5, 3), math.min(4, '2', 8), math.max(-1), tostring(math.max(0/0, 1)), tostring(math.min(1, 0/0)), math.max(-math.huge, 2)}
return math.max()
return math.min(1, nil)
return math.floor('x')
return {math.fmod(7, 3), math.fmod(-7, 3), math.mod(7, -3), tostring(math.fmod(5.5, 2)), tostring(math.fmod(1, 0)), math.fmod(1e18, 7)}
local a, b = math.modf(-3.25) local c, d = math.modf(1/0) return {a, b..'', c..'', d..'', math.frexp(1024)}
return {math.ldexp(3, 4), math.pow(3, 4), math.log10(1000), math.log10(1e15), math.log10(0.001), math.exp(0), math.log(1), tostring(math.log(0)), tostring(math.sqrt(-1))}
local o = {} for i, f in ipairs{'sin', 'cos', 'tan', 'asin', 'acos', 'atan', 'sinh', 'cosh', 'tanh', 'exp', 'log', 'log10', 'deg', 'rad', 'sqrt'} do o[i] = string.format('%.12g', math[f](0.7)) end return o
return {tostring(math.pi), tostring(math.huge), tostring(math.atan2(1, 2))}
math.randomseed(42) return {math.random(100), math.random(5, 9), tostring(math.random()), math.random(1000000)}
math.randomseed(-7.9) return {math.random(1000), math.random(-10, 10)}
local n = math.random(3) local f = math.random() return n >= 1 and n <= 3 and f >= 0 and f < 1
return math.random(0)
return math.random(5, 1)
return math.random(1, 2, 3)
return {1 < 2, 2 <= 2, 3 > 4, 4 >= 4, 0/0 == 0/0, 0/0 ~= 0/0, 0/0 < 1, 0/0 >= 1, 1 == '1', 0 == -0}
return {'a' < 'b', 'a' < 'ab', '' < 'a', '10' < '9', 'a\0b' < 'a\0c', 'b' >= 'b', 'abc' == 'ab' .. 'c'}
math.randomseed(3) local o = {} for i = 1, 3000 do local n = (math.random() - 0.5) * 10^math.random(-8, 17) o[#o + 1] = n .. ' ' .. math.floor(n * 1000) / 1000 .. string.format(' %.3f %.17g', n, tonumber(n .. '')) end return redis.sha1hex(table.concat(o))
local o = {} for i, n in ipairs{1e-7 * 1.5, 9e-7, 0.000123, 0.0001234, -12345.1234567, 12345678e12, 1234567890123e7, 1234567890123e8, 1.2345678901234567e23, 1.2345678901234567e24, 9999.1234567, -0.001} do o[i] = redis.call('echo', n) end return o
return {math.floor('2.5'), math.abs('-3'), math.max('1', 2), math.min(3, '2'), pcall(function() return math.max(1, {}) end)}
local o = {} for i, n in ipairs{10000.0000001, 99999.99999999, 123456789.12345678, 4000000000.0000005, -1700000000.1234567} do o[i] = redis.call('echo', n) end return o
