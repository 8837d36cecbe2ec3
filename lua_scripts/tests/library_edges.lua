-- Corners of the string, table and math libraries.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

case("integer formats", function()
  equal(("%x %X %u %o"):format(-1, 2 ^ 63, 2 ^ 64 - 2048, -1), "ffffffffffffffff 8000000000000000 18446744073709549568 1777777777777777777777")
  equal(("%.0d|%#.0o|%#o|%#x|%#6.3x|%#06x|% d|%06.2d"):format(0, 0, 8, 0, 10, 10, 1, 1), "|0|010|0| 0x00a|0x000a| 1|    01")
  equal(("%d %i"):format(-2 ^ 63, "0x10"), "-9223372036854775808 16")
end)

case("float formats", function()
  equal(("%#g|%#.0f|%#.0e|%.0g|%#g"):format(1, 2, 3, 25, 0.0001), "1.00000|2.|3.e+00|2e+01|0.000100000")
  equal(("%06f|%+E|%-5g|%08.2f"):format(1 / 0, 1 / 0, -1 / 0, -1.005), "   inf|+INF|-inf |-0001.00")
  equal(("%.17g %.16g %.20f"):format(0.1, 2 ^ 53, 0.1), "0.10000000000000001 9007199254740992 0.10000000000000000555")
  equal(("%#.5g %#.5g"):format(99999.5, 1e5), "1.e+05 1.0000e+05")
  equal(#("%.99f"):format(-1e308), 410)
end)

case("formats see zero bytes as C does", function()
  values(("%s|%c|%3c|%-3c"):format("a\0b", 0, 0, 0), ("a\0%s"):format("b"))("a||  |", "a\0b")
  equal(("%s"):format(("\0"):rep(100)), ("\0"):rep(100))
  raises("invalid option '%' to 'format'", string.format, "%", 1)
  raises("repeated flags", string.format, "%------d", 1)
  raises("width or precision too long", string.format, "%.100f", 1)
end)

case("results on both sides of each size threshold", function()
  for _, count in ipairs({ 1, 21, 22, 42, 43, 85, 86, 1000 }) do
    local text, parts = "", {}
    for i = 1, count do text, parts[i] = text .. "aB.", "aB" end
    values(("aB."):rep(count), table.concat(parts, ".") .. ".", text:reverse():reverse())(text, text, text)
    values(text:upper(), text:lower())(("AB."):rep(count), ("ab."):rep(count))
  end
  raises("string slice too long", string.byte, ("x"):rep(8000), 1, -1)
end)

case("a pattern outlives its place in the cache", function()
  local result = ("a1b2"):gsub("(%a)" .. "(%d)", function(letter, digit)
    for i = 1, 400 do assert(("x" .. i):find("^x" .. i .. "$")) end
    collectgarbage()
    return digit .. letter
  end)
  equal(result, "1a2b")
end)

case("a pattern that is built again after a collection means the same", function()
  for round = 1, 300 do
    local text = ("x"):rep(round % 3 * 31) .. round % 7
    values(("^" .. text):match("^" .. text .. "()"), ("^" .. text):gmatch("^" .. text .. "()")())(nil, #text + 2)
    collectgarbage("step", 100)
  end
end)

case("one text is anchored in match and literal in gmatch", function()
  for _ = 1, 2 do values(("a^a"):match("^a()"), ("a^a"):gmatch("^a()")())(2, 4) end
end)

case("gsub that changes little or nothing", function()
  values(("abc"):gsub("%a", {}))("abc", 3)
  values(("abc"):gsub("^", ""))("abc", 1)
  values(("abc"):gsub("^", "x"))("xabc", 1)
  values(("abc"):gsub("a", ""))("bc", 1)
  values(("abc"):gsub("()b", "%1%"))("a2\0c", 1)
  values(("abc"):gsub(".", { b = 1.5, c = false }))("a1.5c", 3)
  values(("abc"):gsub(".", "x", -1))("abc", 0)
end)

case("insert and remove outside the array part", function()
  local t = { [1] = "a", [2] = "b", [3] = "c" }
  table.insert(t, 2, "x")
  values(table.remove(t, 1), unpack(t))("a", "x", "b", "c")
  values(table.remove(t, 0))()
  values(table.remove(t, 4))()
  table.insert(t, 9, "far")
  values(t[4], t[9])(nil, "far")
  t = { "a", [0] = "zero", [-500] = "low", [-2000] = "lower" }
  table.insert(t, -1000, "new")
  values(t[-2000], t[-1000], t[-500], t[-499], t[0], t[1], t[2])("lower", "new", nil, "low", nil, "zero", "a")
end)

case("fmod keeps the dividend's sign", function()
  values(1 / math.fmod(-6, 3), math.fmod(5.5, -2), math.fmod(-2 ^ 63, -1), math.fmod(3, 1 / 0))(-1 / 0, 1.5, 0, 3)
  assert(math.fmod(1, 0) ~= math.fmod(1, 0))
end)

case("a seed gives the numbers that it gives with glibc", function()
  math.randomseed(42)
  values(math.random(1000), math.random(-5, 5), math.random(2 ^ 31 - 1))(34, -2, 1483128882)
end)

check.done()
