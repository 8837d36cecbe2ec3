-- The bit library.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

case("results are signed 32-bit numbers", function()
  values(bit.tobit(2 ^ 31), bit.tobit(2 ^ 32 + 5), bit.tobit(-2 ^ 40 - 1), bit.tobit("0xffffffff"))(-2 ^ 31, 5, -1, -1)
  values(bit.bnot(0), bit.band(0xff, 0x3c, 0x0f), bit.bor(1, 2, 2 ^ 31), bit.bxor(5, 3, 1), bit.band(7))(-1, 12, 3 - 2 ^ 31, 7, 7)
end)

case("shifts use five bits of their count", function()
  values(bit.lshift(1, 31), bit.lshift(1, 33), bit.rshift(-1, 28), bit.rshift(-1, 0), bit.arshift(-256, 4))(-2 ^ 31, 2, 15, -1, -16)
  values(bit.rol(0x12345678, 8), bit.ror(0x12345678, 4), bit.bswap(0x12345678))(0x34567812, 0x81234567 - 2 ^ 32, 0x78563412)
end)

case("tohex", function() values(bit.tohex(-1), bit.tohex(0xabc, 2), bit.tohex(0xabc, -4))("ffffffff", "bc", "0ABC") end)

case("it is a module, and checks its arguments", function()
  equal(require("bit"), bit)
  raises("number expected, got table", bit.band, 1, {})
  raises("number expected, got no value", bit.lshift, 1)
end)

check.done()
