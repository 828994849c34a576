return {cjson.encode(1), cjson.encode('a'), cjson.encode(true), cjson.encode(nil), cjson.encode(cjson.null), cjson.encode({}), cjson.encode({{}}), cjson._NAME, cjson._VERSION}
return cjson.encode({1e100, 0.1, 1/3, 2^53, -5, 1700000000123, 1e14})
return cjson.encode('a/b"c\\d\n\t\b\f\r\0\31\127\200')
return cjson.encode({tokens = 5, last = 1700000000.5, tags = {'a', 'b'}, nested = {ok = false}})
return {cjson.encode({1, nil, 3}), cjson.encode({[10] = 1}), cjson.encode({1, x = 2}), cjson.encode({[0] = 1}), cjson.encode({[1.5] = 1})}
return cjson.encode({[11] = 1})
return cjson.encode({[true] = 1})
return cjson.encode(type)
return cjson.encode(0/0)
return cjson.encode({1/0})
return cjson.encode()
return cjson.encode(1, 2)
local t = {} t[1] = t return cjson.encode(t)
local j = cjson.new() return {{j.encode_sparse_array()}, {j.encode_sparse_array(true, 1, 2)}, j.encode({[5] = 1}), j.encode_max_depth(), j.decode_max_depth(), j.encode_keep_buffer(), cjson.encode({[5] = 1})}
local j = cjson.new() j.encode_number_precision(3) return {j.encode(math.pi), j.encode(12345), j.encode_number_precision(), pcall(j.encode_number_precision, 15)}
local j = cjson.new() j.encode_invalid_numbers(true) local a = j.encode({1/0, -1/0}) return {a, j.encode_invalid_numbers('null'), j.encode(1/0), j.encode_invalid_numbers('off')}
local j = cjson.new() j.encode_max_depth(2) j.decode_max_depth(2) return {j.encode({{1}}), {pcall(j.encode, {{{1}}})}, {pcall(j.decode, '[[ [1]]]')}}
local j = cjson.new() return {{pcall(j.encode_max_depth, 1, 2)}, {pcall(j.encode_keep_buffer, 'maybe')}, {pcall(j.encode_sparse_array, true, -1)}}
local j = cjson.new() j.decode_array_with_array_mt(true) local t = j.decode('{"a":[]}') return {j.encode(t), cjson.encode(t), getmetatable(t.a).__is_cjson_array, cjson.encode(cjson.decode('[]'))}
return cjson.encode(setmetatable({1, x = 2}, {__is_cjson_array = true}))
local j, o = cjson.new(), {} j.decode_invalid_numbers(false) for i, s in ipairs{'inf', '-inf', 'nan', '0x10', '01', '+1', '-0.5', '0', '-01'} do o[i] = tostring(select(2, pcall(j.decode, s))) end return o
local t = cjson.decode(' {"a": [1, 2.5e1, -3], "b": {"c": null}, "d": true, "e": false} ') return {t.a, t.b.c == cjson.null, t.d, t.e, cjson.encode(t)}
return cjson.decode('"\\u0041\\u00e9\\u20ac\\ud83d\\ude00\\n\\/\\"\\u0000"')
return {cjson.decode('12'), cjson.decode(12), cjson.decode('[null, 1]'), cjson.decode('[1]\0junk')}
local o = {} for i, s in ipairs{'inf', '-Infinity', 'NaN', '0x10', '01', '+1', '1.', '1e2', '.5', '-', '+', '-.5', '1e', 'nul', 'True', 'i'} do o[i] = tostring(select(2, pcall(cjson.decode, s))) end return o
local o = {} for i, s in ipairs{'', '{', '[', '[1', '[1,', '[1,]', '{"a"', '{"a":', '{"a":1', '{"a":1,}', '{1:2}', '1 2', ']', '[1 true]', '{"a" null}', 'a\0'} do o[i] = select(2, pcall(cjson.decode, s)) end return o
local o = {} for i, s in ipairs{'"abc', '"a\\x"', '"a\\', '"\\u12"', '"\\ud800"', '"\\udc00\\ud800"', '"\\ud800\\u0041"', "'a'", '"ab\0"'} do o[i] = select(2, pcall(cjson.decode, s)) end return o
return cjson.decode(('['):rep(1001))
return cjson.decode(nil)
return cjson.decode(false)
return cmsgpack.pack(0, 127, 128, 255, 256, 65535, 65536, 2^32 - 1, 2^32, 2^53, 2^63, 2^64)
return cmsgpack.pack(-1, -32, -33, -128, -129, -32768, -32769, -2^31, -2^31 - 1, -2^63)
return cmsgpack.pack(0.5, 0.1, 1/0, -1/0, 1e300, nil, true, false, type, cjson.null)
local o = {} for i, n in ipairs{0, 31, 32, 255, 256, 65535, 65536} do local p = cmsgpack.pack(('x'):rep(n)) o[i] = {p:sub(1, 5), #cmsgpack.unpack(p)} end return o
return {cmsgpack.pack({}), cmsgpack.pack({1, 2, {3}}), cmsgpack.pack({a = 1, b = {c = 2}}), cmsgpack.pack({1, nil, 3}), cmsgpack.pack({[0] = 1})}
local a, m = {}, {} for i = 1, 16 do a[i] = i m['k' .. i] = i end local p = cmsgpack.pack(a, m) local x, y = cmsgpack.unpack(p) return {p, x, y.k16}
local t = {} t[1] = t return cmsgpack.pack(t)
return cmsgpack.pack()
local o = {} for i, v in ipairs{cmsgpack.unpack(cmsgpack.pack(1, -1, 200, -200, 70000, -70000, 2^40, -2^40, 0.5, 0.1, 'a', true, false))} do o[i] = tostring(v) end return o
return {tostring(cmsgpack.unpack('\207\255\255\255\255\255\255\255\255')), select('#', cmsgpack.unpack('')), cmsgpack.unpack('\221\0\0\0\1\7'), cmsgpack.unpack('\223\0\0\0\1\1\2')}
local p = cmsgpack.pack(1, 'two', 3) return {{cmsgpack.unpack_one(p)}, {cmsgpack.unpack_one(p, 1)}, {cmsgpack.unpack_one(p, 5)}, {cmsgpack.unpack_limit(p, 2)}, {cmsgpack.unpack_limit(p, 9, 1)}, {cmsgpack.unpack_limit(p, 0)}, {cmsgpack.unpack_limit(p, 0, 1)}, {cmsgpack.unpack_one(p, 6)}}
return cmsgpack.unpack_one('a', 2)
return cmsgpack.unpack_one('a', -1)
return cmsgpack.unpack('\205\1')
return cmsgpack.unpack('\146\1')
return cmsgpack.unpack('\219\255\255\255\255')
return cmsgpack.unpack('\193')
return cmsgpack.unpack('\196\1a')
return cmsgpack.unpack('\129\192\1')
return cmsgpack.unpack()
return {struct.pack('bBhH', -1, 255, -2, 513), struct.pack('>iI', -2, 1), struct.pack('<l>L T', -3, 2^40, 1), struct.pack('>i3<I2', 66051, 258), struct.pack('>i16', -2)}
return {struct.pack('>fd', 1.5, 0.1), struct.pack('<d', -2), struct.pack('sc3c0x', 'ab', 'wxyz', 'all'), struct.pack('!bi', 1, 2), struct.pack('!2bd', 1, 2), struct.pack('c', 'qr'), struct.pack('')}
return {struct.unpack('>bBhHi3', '\255\255\255\254\1\2\255\255\253')}
local f, d, at = struct.unpack('<fd', struct.pack('<fd', 1.5, 0.1)) return {f .. '', d .. '', at, tostring((struct.unpack('L', ('\255'):rep(8)))), (struct.unpack('l', ('\255'):rep(8)))}
return {{struct.unpack('sc2', 'ab\0cd')}, {struct.unpack('Bc0', '\2abc')}, {struct.unpack('xB', 'abc', 2)}, {struct.unpack('!4bi', '\1\0\0\0\2\0\0\0')}}
return {struct.size('bhil'), struct.size('!bhil'), struct.size('c10x'), struct.size('!4bd'), struct.size('')}
return struct.size('s')
return struct.size('c0')
return struct.pack('z', 1)
return struct.pack('i')
return struct.pack('c5', 'ab')
return struct.pack('i33', 1)
return struct.pack('!3i', 1)
return struct.size('c99999999999')
return struct.unpack('i', 'ab')
return struct.unpack('s', 'ab')
return struct.unpack('c0', 'ab')
return struct.unpack('b', 'ab', 0)
return struct.unpack('b', 'ab', 9)
return struct.unpack('bc0', '\255ab')
return {bit.tobit(2^32 + 5), bit.tobit(2^31), bit.tobit(-1), bit.tobit(1.5), bit.tobit(2.5), bit.tobit('7'), bit.bnot(0), bit.bswap(0x12345678), bit.tobit(2^53)}
return {bit.band(0xff, 0x0f, 6), bit.bor(1, 2, 8), bit.bxor(5, 3), bit.band(7), bit.lshift(1, 31), bit.lshift(1, 33), bit.rshift(-1, 28), bit.arshift(-256, 4), bit.rol(0x80000001, 1), bit.ror(1, 1), bit.ror(5, 0)}
return {bit.tohex(255), bit.tohex(-1, -4), bit.tohex(0x1234, 2), bit.tohex(1, 20), bit.tohex(1, 0), bit.tohex(65535, -2^31)}
return bit.band()
return bit.bor(1, 'x', {})
return bit.lshift(1)
