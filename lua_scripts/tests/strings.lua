-- The string library, apart from patterns.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises, run = check.case, check.equal, check.values, check.raises, check.run

case("positions", function()
  local text = "lunar"
  values(text:sub(2), text:sub(-2), text:sub(0), text:sub(2, -2), text:sub(4, 2), text:sub(-99, 99))("unar", "ar", text, "una", "", text)
  values(text:byte(-2, 99))(97, 114)
  values(text:byte(6))()
end)

case("bytes are bytes", function()
  local text = string.char(0, 97, 233, 255)
  values(#text, text:len(), text:upper(), text:reverse(), ("AB\201"):lower())(4, 4, "\0A\233\255", "\255\233a\0", "ab\201")
  values(text:rep(2), text:rep(0), text:rep(-1), string.char(), string.len(123))(text .. text, "", "", "", 3)
  raises("invalid value", string.char, 256)
end)

case("format", function()
  equal(("%5d|%-5d|%05d|%+d|%.3d|%d"):format(42, 42, -42, 1, 7, 3.9), "   42|42   |-0042|+1|007|3")
  equal(("%x %#X %o %c %%"):format(255, 255, 8, 65), "ff 0XFF 10 A %")
  equal(("%.2f %.0f %e %g %g %G"):format(2.675, 2.5, 1234.5, 1e5, 1e6, 1e-10), "2.67 2 1.234500e+03 100000 1e+06 1E-10")
  equal(("%5s|%-5s|%.2s|%s"):format("a", "b", "cde", 1.5), "    a|b    |cd|1.5")
  equal(("%d"):format(2 ^ 53), "9007199254740992")
  raises("invalid option '%y' to 'format'", string.format, "%y", 1)
  raises("bad argument #2", string.format, "%d")
  raises("string expected, got table", string.format, "%s", {})
end)

case("%q reads back", function()
  local bytes = {}
  for i = 0, 255 do bytes[i + 1] = i end
  local text = string.char(unpack(bytes)) .. "\0001"
  equal(run("return " .. ("%q"):format(text)), text)
end)

case("tostring", function()
  values(tostring(1e15), tostring(0.1), tostring(1 / 3), tostring(-1 / 0), tostring(nil))("1e+15", "0.1", "0.33333333333333", "-inf", "nil")
  assert(tostring({}):find("^table: 0x%x+$") and tostring(print):find("^function: 0x%x+$"))
end)

check.done()
