-- Coroutines as Lua 5.1 has them; yields.lua has the additions.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises, run = check.case, check.equal, check.values, check.raises, check.run

local create, resume, yield, status, wrap = coroutine.create, coroutine.resume, coroutine.yield, coroutine.status, coroutine.wrap

case("values pass both ways", function()
  local thread = create(function(...) return "end", yield(yield(...)) end)
  values(resume(thread, 1, nil))(true, 1, nil)
  values(resume(thread))(true)
  values(resume(thread, nil, 2))(true, "end", nil, 2)
  values(resume(thread))(false, "cannot resume dead coroutine")
end)

case("status and running", function()
  local outer
  outer = create(function()
    return status(outer), coroutine.running(), wrap(function() return status(outer), (resume(outer)) end)()
  end)
  values(status(outer), coroutine.running())("suspended", nil)
  values(resume(outer))(true, "running", outer, "normal", false)
  equal(status(outer), "dead")
end)

case("an error ends the coroutine and keeps its stack", function()
  local problem = {}
  local thread = create(function() local secret = 42 yield() error(problem) end)
  resume(thread)
  values(resume(thread))(false, problem)
  equal(status(thread), "dead")
  values(debug.getlocal(thread, 1, 1))("secret", 42)
  values(pcall(wrap(function() error(problem) end)))(false, problem)
end)

case("wrap adds its caller's position to a message", function()
  values(pcall(run, "local f = coroutine.wrap(function() error('x') end)\nf()"))(false, "code:2: code:1: x")
end)

case("a yield from deep in a recursion", function()
  local function walk(depth)
    if depth == 0 then return yield("bottom") end
    return walk(depth - 1) + 1
  end
  local step = wrap(walk)
  values(step(150), step(1))("bottom", 151)
end)

case("generators nest", function()
  local source = wrap(function() for i = 1, 5 do yield(i) end end)
  for _ = 1, 30 do
    local inner = source
    source = wrap(function() for value in inner do yield(value + 1) end end)
  end
  local total = 0
  for value in source do total = total + value end
  equal(total, 165)
end)

case("misuse", function()
  raises("attempt to yield across", yield)
  raises("attempt to yield across", wrap(function() table.sort({ 1, 2 }, function() yield() end) end))
  raises("attempt to yield across", wrap(function() ("a"):gsub(".", function() yield() end) end))
  raises("Lua function expected", create, print)
  raises("coroutine expected", resume, {})
end)

check.done()
