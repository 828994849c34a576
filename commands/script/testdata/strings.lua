local s = 'hello' return {s:sub(2), s:sub(2, 3), s:sub(-3), s:sub(-3, -2), s:sub(0), s:sub(4, 2), s:sub(-99, 99), s:sub(6), s:sub(1.9, 2.9), s:sub(2, -99), s:sub(1, 2^40)}
return ('x'):sub()
return {string.len('a\0b'), string.len(123), ('MiXed 1\200'):lower(), ('MiXed 1\200'):upper(), ('abc'):reverse(), ('ab'):rep(3), ('ab'):rep(0), ('ab'):rep(-1), (''):rep(5)}
return {{('abc'):byte()}, {('abc'):byte(-1)}, {('abc'):byte(1, -1)}, {('abc'):byte(9)}, {('abc'):byte(0)}, string.char(), string.char(72, 0, 255)}
return string.char(256)
return ('x'):rep(9000):byte(1, -1)
return {{('hello'):find('l')}, {('hello'):find('lo', 1, true)}, {('a.b'):find('.', 1, true)}, {('hello'):find('x')}, {('hello'):find('')}, {('hello'):find('', 10)}, {('hello'):find('l', -2)}}
return {{('a\0b'):find('\0')}, {('a\0b.'):find('\0b.')}, {('^a'):find('^a', 1, true)}, {(('a'):rep(40) .. 'b'):find(('a'):rep(20) .. 'b')}, {('abc'):find('b', 10)}, {('abc'):find('x*', 10)}}
return {{('key:42'):find('(%a+):(%d+)')}, {('abc'):find('^b')}, {('abc'):find('^b', 2)}, {('abc'):find('c$')}, {('a$c'):find('$c')}, {('abc'):find('()b()')}}
return {('2027-01-31'):match('(%d+)-(%d+)-(%d+)')}
return {('  trim  '):match('^%s*(.-)%s*$'), ('abc'):match('.'), ('abc'):match('.-'), ('abc'):match('.*'), ('abc'):match('b?c'), ('aaab'):match('a-b'), ('abc'):match('.', -1)}
local o = {} for c in ('acdlpsuwxzACDLPSUWXZ'):gmatch('.') do local n = 0 for b = 0, 255 do if string.char(b):find('%' .. c) then n = n + b + 1 end end o[#o + 1] = n end return o
return {('a-z]'):match('[a%-z]+'), ('x]y'):match('[]]'), ('x^y'):match('[y^]+'), ('abc1'):match('[^%a]'), ('a-'):match('[a-]+'), ('m5'):match('[a-z0-9]+'), ('a]'):match('[^]]'), ('%'):match('[%%]')}
return {('f(a(b)c)d'):match('%b()'), ('"a" "b"'):match('%b""'), ('(('):match('%b()') == nil, ('THE (quick) fox'):match('%f[%l]%a+'), ('ab'):find('%f[%z]')}
return {{('abab'):match('(ab)%1')}, {('say "hi" x'):match('(["\'])(.-)%1')}, {('abc'):match('((a)(b))')}, {('aa'):match('()%1')}}
return ('a'):match('[a')
return ('a'):match('[a%')
return ('a'):match('a%')
return ('a'):match('(a')
return ('a'):match('a)')
return ('a'):match('%1')
return ('a'):match('%0')
return ('a'):match('%b(')
return ('a'):match('%fa')
return ('a'):match(('()'):rep(33))
return ('a'):match('b[')
local o = {} for k, v in ('a=1, b=2'):gmatch('(%w+)=(%w+)') do o[#o + 1] = k .. v end return o
local o = {} for w in ('a,b,,c'):gmatch('[^,]*') do o[#o + 1] = w end return o
local o = {} for w in string.gfind('^a^a', '^a') do o[#o + 1] = w end for p in ('ab'):gmatch('()') do o[#o + 1] = p end for d in string.gmatch(123, 2) do o[#o + 1] = d end return o
return {{('hello'):gsub('l', 'L')}, {('hello'):gsub('l', 'L', 1)}, {('hello'):gsub('', '-')}, {('hello'):gsub('^h', '')}, {('hello'):gsub('l*', 'x')}, {('hello'):gsub('l', 5, 0)}, {('aaa'):gsub('^a', 'b')}, {('abc'):gsub('$', '!')}}
return {{('ab'):gsub('(a)(b)', '%2%1%0%%%x')}, {('ab'):gsub('a', '%1')}, {('ab'):gsub('()b', '%1')}, {('ab'):gsub('a', 'x%')}}
return ('ab'):gsub('a', '%2')
return {{('$a $b $c'):gsub('%$(%w)', {a = 1, b = false})}, {('1 2'):gsub('%d', function(d) return d * 2 end)}, {('ab'):gsub('.', function() end)}, {('a=b'):gsub('(.)=(.)', function(k, v) return v .. (k:gsub('.', string.upper)) end)}}
return ('a'):gsub('a', function() return {} end)
return ('a'):gsub('a', true)
return ('a'):gsub('a')
local ok = pcall(string.gsub, 'abc', 'b', error) return (('xy'):gsub('y', function() pcall(string.gsub, 'abc', 'b', error) return 'z' end))
return string.format('%d %i %5d|%-5d|%05d %+d % d %.3d %d %d %.0d|', 1, -2, 3, 4, -5, 6, 7, 8, 3.99, '12', 0)
return string.format('%d %d %d %d', 2^53, -2^63, 2^63, 0/0)
return string.format('%x %X %#x %#X %o %#o %u %08x %x %#x %#010x %x %#.4o', 255, 255, 255, 255, 8, 8, 3, 48879, -1, 0, 255, 2^63, 8)
return string.format('%f %.2f %.0f %.0f %8.3f|%-8.1f|%08.2f %+.1f %#.0f %.17f', 1.5, 2.675, 0.5, 1.5, math.pi, 2, -3.14159, 1, 2, 0.1)
return string.format('%e %.2E %.0e %#.0e %g %g %g %G %.3g %.17g %g %#g %#.3g %.0g %g %10.4g|', 1234.5, 0.00012, 15, 2, 100000, 1000000, 0.00001, 1e-10, 1234.5, 0.1, 0, 1.5, 1e10, 25, 123456789, 2/3)
return string.format('%f %5.1f %g %E %05f %+f', 1/0, -1/0, 0/0, 1/0, 1/0, 1/0)
return string.format('%.0f %99.99f', 1e22, 1e308)
return string.format('%s %s %5s|%-5s|%.2s %5.1s %c%c %3c%% %05s', 'a', 1.5, 'b', 'c', 'xyz', 'pq', 72, 105, 33, 'z')
return {string.format('%s|', 'a\0b'), string.format('%s', ('a\0'):rep(50)), string.format('a\0%d', 1), string.format('%c|', 0)}
return string.format('%q %q', 'a"b\\c\nd\re\0f\200', 1)
return string.format('%d')
return string.format('%d', 'x')
return string.format('%s', nil)
return string.format('%s', {})
return string.format('%y', 1)
return string.format('%ld', 1)
return string.format('%', 1)
return string.format('%100d', 1)
return string.format('%.100f', 1)
return string.format('%------d', 1)
return {string.format('plain', 1), string.format(12)}
local o = {} for _, n in ipairs{0, 1, -0.5, 100, 0.0001234, 0.00001234, 99999.95, 123456789, 1e100, 1/0} do o[#o + 1] = string.format('%#g %#.0g %#.3G %#.17g %#.0e %#.0f %#+012.2g %#e', n, n, n, n, n, n, n, n) end return o
