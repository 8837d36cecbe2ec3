-- Scopes, and upvalues while they are open and after they close.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values = check.case, check.equal, check.values

case("two closures share one variable", function()
  local function counter()
    local count = 0
    return function() count = count + 1 end, function() return count end
  end
  local add, read = counter()
  local _, other = counter()
  add() add()
  values(read(), other())(2, 0)
end)

case("an open upvalue follows its stack as that grows", function()
  local value = 1
  local function dive(depth)
    if depth == 0 then value = value + 1 return 0 end
    return 1 + dive(depth - 1)
  end
  values(dive(300), value)(300, 2)
end)

case("each iteration has its own locals", function()
  local made = {}
  for i = 1, 2 do made[#made + 1] = function() i = i + 10 return i end end
  for _, v in ipairs({ 3, 4 }) do made[#made + 1] = function() return v end end
  local n = 4
  while n < 6 do n = n + 1 local own = n made[#made + 1] = function() return own end end
  repeat n = n + 1 local own = n made[#made + 1] = function() return own end until own == 8
  for i = 3, 8 do equal(made[i](), i) end
  values(made[1](), made[1](), made[2]())(11, 21, 12)
end)

case("break, return, tail calls and errors close upvalues", function()
  local kept = {}
  while true do local a = "break" kept[1] = function() return a end break end
  local function leave() local a = "return" kept[2] = function() return a end end
  local function tail() local a = "tail" kept[3] = function() return a end return leave(1, 2, 3) end
  tail()
  pcall(function() local a = "error" kept[4] = function() return a end error("x") end)
  local p, q, r, s = 1, 2, 3, 4
  values(kept[1](), kept[2](), kept[3](), kept[4]())("break", "return", "tail", "error")
end)

case("an upvalue passes through functions that do not use it", function()
  local a = 1
  local inner = (function() return (function() return function(v) a = v end end)() end)()
  inner(5)
  equal(a, 5)
end)

case("a local is visible only after its declaration", function()
  local x = 1
  do local x = x + 1 equal(x, 2) end
  local f = function() return f end
  local function g() return g end
  values(x, f(), g())(1, nil, g)
end)

case("a suspended coroutine's locals outlive it", function()
  local bump = coroutine.wrap(function()
    local t = { 1 }
    coroutine.yield(function() t = { t[1] + 1 } return t[1] end)
  end)()
  collectgarbage()
  equal(bump(), 2)
  collectgarbage()
  equal(bump(), 3)
end)

check.done()
