-- The math library.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

local function near(got, want) assert(math.abs(got - want) < 1e-12, got .. " is not near " .. want) end

case("rounding and parts", function()
  values(math.floor(-2.5), math.ceil(-2.5), math.floor("3.7"), math.floor(1e300), math.abs(-2 ^ 31))(-3, -2, 3, 1e300, 2 ^ 31)
  equal(1 / math.ceil(-0.5), -math.huge)
  values(math.fmod(-7, 3), math.mod(7, -3), math.modf(-3.25))(-1, 1, -3, -0.25)
  values(math.ldexp(0.75, 4), math.frexp(12))(12, 0.75, 4)
  values(math.min(3, 1, 2), math.max(3, "5", 2), math.sqrt(16), math.pow(2, 10))(1, 5, 4, 1024)
  raises("number expected, got no value", math.max)
end)

case("transcendental functions", function()
  near(math.sin(math.pi / 6), 0.5) near(math.cos(math.rad(60)), 0.5) near(math.tan(math.pi / 4), 1)
  near(math.deg(math.asin(1)), 90) near(math.acos(-1), math.pi) near(math.atan(1) * 4, math.pi)
  near(math.atan2(1, -1), 0.75 * math.pi) near(math.log(math.exp(2)), 2) near(math.log10(1000), 3)
  near(math.cosh(1) + math.sinh(1), math.exp(1)) near(math.tanh(1), math.sinh(1) / math.cosh(1))
end)

case("random", function()
  math.randomseed(7)
  local first, seen = math.random(), {}
  for _ = 1, 200 do seen[math.random(3)], seen[math.random(4, 5)] = true, true end
  values(#seen, seen[0], first >= 0 and first < 1)(5, nil, true)
  math.randomseed(7)
  equal(math.random(), first)
  raises("interval is empty", math.random, 2, 1)
end)

check.done()
