-- The debug library overwrites slots of every kind of frame, with values of every type and with
-- numbers that it has read from the stack, which may be the bits of links and positions.
local T = require "_t"
local random, getinfo, getlocal, setlocal = T.random(7), debug.getinfo, debug.getlocal, debug.setlocal
local values = { false, true, 0, 1, -1, 0 / 0, math.huge, 5e-324, 2 ^ -1042, 2 ^ -1043, "1", "x", {}, { 1, 2, x = 3 },
                 next, pcall, ipairs {}, newproxy(), coroutine.create(function() end), function(...) return ... end }
local fixed, fuel, victim = #values, 0, nil

local function vandal()
  fuel = fuel - 1
  if fuel < 0 then error("out of fuel") end
  if coroutine.running() ~= victim or random(12) > 1 then return end
  local level = random(4) + 1
  local info = getinfo(level)
  if not info or info.func == vandal or info.func == random then return end
  local slots = 0
  while getlocal(level, slots + 1) do slots = slots + 1 end
  local _, seen = getlocal(level, random(slots + 1))
  if type(seen) == "number" then values[fixed + random(10)] = seen end
  setlocal(level, random(slots + 1), values[random(fixed + 11)])
  if random(50) == 1 then collectgarbage("step", 50) debug.traceback() end
end

local SOURCE = [[
  local v = ...
  local meta = {}
  for _, name in ipairs { "index", "newindex", "add", "concat", "lt", "eq", "call", "unm" } do
    meta["__" .. name] = function(a) v() return a end
  end
  local a, b = setmetatable({}, meta), setmetatable({}, meta)
  local function many(n, ...) v() if n > 0 then return many(n - 1, n, ...) end return ... end
  local function step(_, i) v() if i < 3 then return i + 1, i end end
  return {
    function() local s = 0 for i = 1, 9 do v() for j = 3, 1, -1 do v() s = s + i * j end end return s end,
    function() for k, x in pairs { 1, 2, a = 1, b = 2 } do v() for i, y in ipairs { k, x } do v() k = y end end end,
    function() for i, j, k in step, nil, 0 do v() end for k in ("a b"):gmatch("%a") do v() end end,
    function() return { 1, v(), x = v(), [2] = v(), many(3) }, { a = v(), b = v() }, { v(), v() } end,
    function() a.x = 1 .. a .. 2 .. b .. 3 return a.y, a + 1, -a, a < b, a >= b, a == b, a(1, 2), a:m(v()) end,
    function(...) return select("#", ...), select(2, ...), type(v(), many(4, ...)) end,
    function() return pcall(pcall, xpcall, function() v() error(v()) end, function(e) v() return e end) end,
    function() local x = 1 local function f() v() x = x + 1 return function() return x end end return f()(), f()() end,
    function() return pcall(function() return many(2, coroutine.yield(v(), a.x)) end) end,
    function() table.sort({ 3, 1, 2 }, function(x, y) v() return x < y end) return ("ab"):gsub(".", v) end,
  }
]]

local function attack(name, mask, count)
  T.step(name, function()
    local jobs, finished = T.run(SOURCE, vandal), 0
    for round = 1, 6000 do
      victim, fuel = coroutine.create(jobs[round % #jobs + 1]), 500
      if mask then debug.sethook(victim, vandal, mask, count) end
      local ok = coroutine.resume(victim, 1, 2, 3)
      for level = 0, 3 do
        if getinfo(victim, level) and random(4) == 1 then setlocal(victim, level, random(6), values[random(fixed)]) end
      end
      coroutine.resume(victim)
      debug.traceback(victim)
      if ok then finished = finished + 1 end
    end
    T.check(finished > 100 and finished < 6000, finished .. " jobs finished")
  end)
end

attack("from calls and metamethods")
attack("from call and return hooks", "cr")
attack("from line and count hooks", "l", 1)
T.done()
