-- Weak tables, finalizers, and objects that move between owners while a collection is under way.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

local function size(t)
  local count = 0
  for _ in pairs(t) do count = count + 1 end
  return count
end

-- Runs body in a coroutine, so that no dead stack slot keeps its garbage alive; then collects.
local function discard(body)
  coroutine.wrap(body)()
  collectgarbage()
  collectgarbage()
end

local function finalized(handler)
  local object = newproxy(true)
  getmetatable(object).__gc = handler
  return object
end

case("weak tables lose objects but not strings or numbers", function()
  for mode, survivors in pairs({ k = 4, v = 4, kv = 3 }) do
    local weak, kept = setmetatable({}, { __mode = mode }), {}
    discard(function()
      weak[{}], weak[1], weak[kept], weak[("k"):rep(50)], weak[2.5] = 1, function() return weak end, kept, ("v"):rep(50), true
    end)
    equal(size(weak), survivors)
  end
end)

case("finalizers run once, newest first, and may resurrect", function()
  local order, saved = {}, nil
  discard(function()
    local held = {}
    for i = 1, 3 do held[i] = finalized(function(self) order[#order + 1] = i saved = self end) end
  end)
  values(table.concat(order), type(getmetatable(saved).__gc))("321", "function")
  discard(function() saved = nil end)
  equal(#order, 3)
end)

case("a finalizer finds its weak key, but not its weak value", function()
  local keys, weak_values, seen = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "v" }), nil
  discard(function()
    local object = finalized(function(self) seen = { keys[self], weak_values[1] } end)
    keys[object], weak_values[1] = "note", object
  end)
  values(seen[1], seen[2], size(keys))("note", nil, 0)
end)

case("cycles and suspended coroutines are collected", function()
  local weak = setmetatable({}, { __mode = "v" })
  discard(function()
    local thread = coroutine.create(function(self) local ring = { self } ring[2] = ring weak[2] = ring coroutine.yield() end)
    weak[1] = thread
    coroutine.resume(thread, thread)
  end)
  equal(size(weak), 0)
end)

case("new objects stored in old ones survive", function()
  local old, upvalue = { list = {} }, nil
  local function set(value) upvalue = value end
  local function reader() return field end
  local keeper = coroutine.wrap(function(held) while true do held = { coroutine.yield(held[1]) } end end)
  keeper({})
  for i = 1, 150 do
    old.list[i], old[{ i }] = { i }, nil
    set({ i }) setmetatable(old, { i }) setfenv(reader, { field = { i } })
    equal(keeper({ i })[1], i)
    collectgarbage("step")
    values(upvalue[1], getmetatable(old)[1], reader()[1])(i, i, i)
  end
  collectgarbage()
  for i = 1, 150 do equal(old.list[i][1], i) end
end)

case("controls", function()
  local big = ("x"):rep(400000)
  local before = collectgarbage("count")
  discard(function() big = nil end)
  assert(before - collectgarbage("count") > 300)
  values(collectgarbage("setpause", 150), collectgarbage("setpause", 200))(200, 150)
  values(collectgarbage("stop"), collectgarbage("restart"))(0, 0)
  local steps = 0
  repeat steps = steps + 1 assert(steps < 1e5, "no cycle ended") until collectgarbage("step")
  raises("invalid option 'x'", collectgarbage, "x")
end)

check.done()
