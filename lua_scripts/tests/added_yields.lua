-- Additions to 5.1: yields across pcall, xpcall, metamethods and iterators, and arguments to xpcall.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, values = check.case, check.values

local yield = coroutine.yield

-- Runs body, answering each yield with the first value yielded; returns the number of yields and the results.
local function echo(body)
  local thread = coroutine.create(body)
  local function step(count, ok, ...)
    if not ok then error(..., 0) end
    if coroutine.status(thread) == "dead" then return count, ... end
    return step(count + 1, coroutine.resume(thread, (...)))
  end
  return step(0, coroutine.resume(thread))
end

case("xpcall passes arguments", function() values(xpcall(select, error, 2, "a", "b", nil))(true, "b", nil) end)

case("protected calls", function()
  values(echo(function() return pcall(pcall, yield, 1) end))(1, true, true, 1)
  values(echo(function() return pcall(function() error(yield("late"), 0) end) end))(1, false, "late")
  values(echo(function()
    local _, first = xpcall(function(text) error(yield(text), 0) end, string.upper, "x")
    return first, yield("after")
  end))(2, "X", "after")
end)

case("metamethods", function()
  local meta = {
    __index = function(_, key) return yield(key) end, __unm = function() return yield("minus") end,
    __newindex = function(t, key, value) rawset(t, key, yield(value)) end, __call = function(_, v) return (yield(v)) end,
    __concat = function() return yield("joined") end, __lt = function(a, b) return yield(a[1] < b[1]) end,
    __eq = function() return yield(1) end,
  }
  for _, event in ipairs({ "add", "sub", "mul", "div", "mod", "pow" }) do meta["__" .. event] = function() return yield(event) end end
  local a, b = setmetatable({ 1 }, meta), setmetatable({ 2 }, meta)
  values(echo(function() return a + 1, 1 - a, a * b, a / 1, a % 1, 2 ^ a, -a end))(7, "add", "sub", "mul", "div", "mod", "pow", "minus")
  values(echo(function() a.x = 5 return a.x, a.y, a(6) end))(3, 5, "y", 6)
  values(echo(function() return "<" .. 1 .. a .. "x" .. b .. "y" end))(2, "<1joined")
  values(echo(function() return a < b, a > b, a <= b, a >= b, a == b, a ~= b end))(6, true, false, true, false, true, false)
  values(echo(function() if b <= a then return "wrong" elseif a < b then return "right" end end))(2, "right")
  values(echo(setfenv(function() created = unknown return created end, setmetatable({}, meta))))(2, "unknown")
end)

case("method lookup and __len", function()
  local userdata = newproxy(true)
  getmetatable(userdata).__len = function() return yield(3) end
  getmetatable(userdata).__index = function() return yield(function(self, v) return self, v end) end
  values(echo(function() return #userdata, userdata:method(4) end))(2, 3, userdata, 4)
end)

case("iterators", function()
  values(echo(function()
    local total = 0
    for i, double in function(_, i) if i < 3 then return yield(i + 1), i * 2 end end, nil, 0 do total = total + i + double end
    return total
  end))(3, 12)
end)

check.done()
