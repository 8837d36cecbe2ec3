-- Arithmetic, comparison, concatenation and coercion, on constants and on variables.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises, run = check.case, check.equal, check.values, check.raises, check.run

local function both(left, operator, right, want)
  equal(run(("return (%s) %s (%s)"):format(left, operator, right)), want)
  equal(run(("local a = %s return a %s (%s)"):format(left, operator, right)), want)
  equal(run(("local b = %s return (%s) %s b"):format(right, left, operator)), want)
  equal(run(("local a, b = %s, %s return a %s b"):format(left, right, operator)), want)
end

case("arithmetic", function()
  both(7, "/", 2, 3.5) both(2, "^", -2, 0.25) both(1, "/", 0, math.huge) both(3, "-", 5, -2)
  both(-7, "%", 3, 2) both(7, "%", -3, -2) both(5.5, "%", 2, 1.5)
  both(2147483647, "+", 1, 2147483648) both(65536, "*", 65536, 4294967296) both(-2147483648, "%", -1, 0)
  both("'0x10'", "+", "' 1e1 '", 26)
end)

case("comparison", function()
  both(1, "<", 2, true) both(2, "<=", 2, true) both(1, ">", 2, false) both(1, ">=", 2, false) both(1, "==", "'1'", false)
  for _, operator in ipairs({ "<", "<=", ">", ">=", "==" }) do both("0/0", operator, 1, false) end
  both("0/0", "~=", "0/0", true) both("nil", "==", "false", false)
  both("'a'", "<", "'ab'", true) both("'Z'", "<", "'a'", true) both("'a\\0b'", "<", "'a\\0c'", true)
  both("'10'", "<", "'9'", true) both("'\\200'", ">", "'z'", true)
end)

case("negative zero", function()
  local zero = tonumber("0")
  values(1 / -zero, 1 / (zero * -1), 1 / (-zero + zero), -zero == zero)(-math.huge, -math.huge, math.huge, true)
  equal(({ [zero] = "found" })[-zero], "found")
end)

case("precedence", function()
  values(2 ^ 3 ^ 2, -2 ^ 2, 1 - 2 - 3, 1 + 2 * 3 % 4, 2 ^ -1)(512, -4, -4, 3, 0.5)
  values(1 .. 2 + 3, not 1 == 2, 1 or false and nil, #"ab" + 1, "a" .. "b" == "ab")("15", false, 1, 3, true)
end)

case("concatenation", function()
  both(1, "..", 2.5, "12.5") both("''", "..", 1e100, "1e+100") both("''", "..", "2^53", "9.007199254741e+15")
  local text, halfway = "", nil
  for i = 1, 60 do
    text = text .. i % 10
    if i == 50 then halfway = text end
  end
  values(halfway .. "x", text)(("1234567890"):rep(5) .. "x", ("1234567890"):rep(6))
  equal(({ [text] = true })[("1234567890"):rep(6)], true)
end)

case("tonumber", function()
  values(tonumber(" 12 "), tonumber("1e"), tonumber(""), tonumber(".5"), tonumber("1 2"), tonumber({}))(12, nil, nil, 0.5, nil, nil)
  values(tonumber("ff", 16), tonumber("z", 36), tonumber("2", 2), tonumber(11, 2))(255, 35, nil, 3)
  raises("base out of range", tonumber, "1", 37)
end)

check.done()
