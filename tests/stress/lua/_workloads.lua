-- Small jobs for c/alloc_objects.c, which refuses each of their allocations in turn. A job can run
-- twice in one state. The host provides `host`; a caught memory error goes to host.out_of_memory.
local host = ...

local function caught(ok, first, ...)
  if not ok and type(first) == "string" and first:find("not enough memory", 1, true) then host.out_of_memory() end
  return ok, first, ...
end

local function must(ok, first, ...)
  if not caught(ok, first) then error(first, 0) end
  return first, ...
end

local function compile(source, name)
  local chunk, message = loadstring(source, name)
  must(chunk, message)
  return chunk
end

local function depth(n, job) if n == 0 then return job() end return (depth(n - 1, job)) end

local jobs = {}
local function job(name, body) jobs[#jobs + 1] = { name, body } end

job("tables", function()
  local t, queue = {}, {}
  for i = 20, 1, -1 do t[i], t["k" .. i], t[i + 0.5] = i, { i, x = i }, true end
  for i = 1, 150 do queue[i], queue[i - 3] = i, nil end
  table.insert(t, 1, 0)
  table.insert(queue, -1000, 1)
  table.sort(t, function(a, b) return a > b end)
  local record = { a = 1, b = 2 }
  record.c, record.d, record.e = { unpack(t) }, { 1, 2, n = 3, unpack(t) }, table.remove(t, 2)
  assert(table.concat(t, ",", 1, 3) == "20,18,17" and #record.d == 23 and t.k7.x == 7 and table.maxn(t) == 20.5)
  table.foreach(record, function(key) assert(#(key .. "!") == 2) end)
end)

job("strings and numbers", function()
  local text = ("key=value; "):rep(120)
  assert(#text:upper():lower():reverse():sub(2) == 1319 and #(text .. 1.5 .. text) == 2643)
  assert(select(2, text:gsub("(%w+)=(%w+)", "%2=%1")) == 120 and text:gsub("%a+", { key = 1 }, 1):find("^1="))
  assert(("a b"):gsub("%a", function(letter) return letter:byte() end) == "97 98")
  for key, at in ("one=1 two=2"):gmatch("(%a+)=()") do assert(#key == 3 and at > 4) end
  assert(not ("a"):rep(60):find(("a*"):rep(40) .. "b") and ("(x(y))"):match("%b()") == "(x(y))")
  assert(("%5.1f %q %s %x"):format(1, "a\n", 12, 255) == '  1.0 "a\\\n" 12 ff' and string.char(104, 105) == "hi")
  assert(tostring(0.1) == "0.1" and tonumber(101, 2) == 5 and bit.tohex(255) == "000000ff" and math.random(1) == 1)
  assert(select("#", text:byte(1, 300)) == 300 and tostring(print):find("^function"))
end)

job("files and dates", function()
  local file = assert(io.tmpfile())
  assert(file:write("12 line\n", ("x"):rep(9000), "\n", 3.5) and file:seek("set") == 0)
  local number, line = file:read("*n", "*l")
  assert(number == 12 and line == " line" and #file:lines()() == 9000 and file:read(1) .. file:read("*a") == "3.5")
  assert(file:close() and tostring(file) == "file (closed)" and select(2, io.open("no such file")):find("no such"))
  assert(os.date("!%Y", 0) == "1970" and os.time(os.date("*t", 86400)) == 86400 and os.setlocale() == "C")
end)

job("closures, varargs and metamethods", function()
  local function old(...) return arg.n end -- luacheck: ignore
  local function count(n, ...) if n == 0 then return old(...) end return count(n - 1, function() return n end, ...) end
  local meta = { __index = function(_, key) return key .. "!" end, __call = function(_, x) return { x } end }
  meta.__concat, meta.__lt = function() return "a" .. count(1) end, function() return { true } end
  meta.__newindex = function(t, key, value) rawset(t, key, { value }) end
  local object = setmetatable({}, meta)
  object.x = 1
  assert(count(30) == 30 and object.key == "key!" and object(1)[1] == 1 and 1 .. 2 .. object == "1a1")
  assert(depth(200, function() return object < object end) and setfenv(function() return tostring end, object)() == "tostring!")
end)

job("metamethods that only a weak metatable holds", function()
  local meta = setmetatable({}, { __mode = "v" })
  local object = setmetatable({}, meta)
  for levels = 1, 24 do
    for _, use in ipairs { function() return object() end, function() return object.x end } do
      local ok, result = caught(coroutine.resume(coroutine.create(depth), levels, function()
        meta.__call, meta.__index = function() return levels end, function() return levels end
        return use()
      end))
      assert(not ok or result == nil or result == levels)
    end
  end
end)

job("errors", function()
  for _, fail in ipairs { function() error("x") end, function() return {} + 1 end, function() ("x"):rep() end,
                          function() local t = {} t.a.b = 1 end, function() return #5 < {} end } do
    assert(select(2, caught(pcall(fail))):find(":%d+: "))
    assert(select(2, caught(xpcall(fail, debug.traceback))):find("stack traceback"))
  end
  assert(select(2, caught(xpcall(error, error))) == "error in error handling")
  assert(not caught(pcall(table.sort, { 1, 2, {} })) and not caught(pcall(string.gsub, "a", "a", error)))
end)

job("coroutines", function()
  local thread = coroutine.create(function(...)
    local values = { ... }
    while true do values = { must(pcall(coroutine.yield, #values, unpack(values))) } end
  end)
  for n = 10, 250, 80 do assert(must(coroutine.resume(thread, unpack({ [n] = 1 }, 1, n))) <= n) end
  local outer = coroutine.wrap(function() return coroutine.wrap(function() return unpack({}, 1, 400) end)() end)
  assert(select("#", must(pcall(outer))) == 400)
  local failing = coroutine.create(function() depth(50, function() error("x" .. 1) end) end)
  assert(select(2, caught(coroutine.resume(failing))):find("x1") and debug.traceback(failing):find("depth"))
  assert(select(2, caught(coroutine.resume(failing))) == "cannot resume dead coroutine")
end)

job("loading", function()
  local source = "local a, t = ..., {1, x = [[y]]} for i = 1, 3 do goto on ::on:: a = a + #t end return function() return a end"
  local dump, position = string.dump(compile(source, "=chunk")), 0
  local chunk, message = load(function()
    position = position + 40
    return dump:sub(position - 39, position)
  end)
  must(chunk, message)
  assert(chunk(1)() == 4 and select(2, caught(loadstring("x = = 1"))):find("unexpected symbol"))
  package.loaded["a.b"], package.preload["a.b"] = nil, compile("module(..., package.seeall) x = type(1)")
  assert(require("a.b").x == "number" and select(2, caught(pcall(require, "no.such"))):find("not found"))
end)

job("the debug library and hooks", function()
  local events = {}
  local thread = coroutine.create(function(x) return depth(5, function() return x end) end)
  debug.sethook(thread, function(event) events[event] = { debug.getinfo(2), debug.getlocal(2, 1) } end, "crl", 7)
  assert(must(coroutine.resume(thread, 3)) == 3 and events.call and events.line and events["tail return"])
  assert(select(2, debug.gethook(thread)) == "crl" and debug.getinfo(depth, "L").activelines)
  assert(debug.setupvalue(depth, 1, depth) == "depth" and debug.setlocal(1, 1, events) == "events")
end)

job("finalizers", function()
  local model = newproxy(true)
  getmetatable(model).__gc = function() return depth(30, function() return {} end) end
  for _ = 1, 5 do newproxy(model) end
  collectgarbage()
end)

job("hot loops", function()
  local kept, text = {}, ""
  for i = 1, 40 do
    local point, list = { x = i, y = "n" .. i }, { i, i }
    point.z, list[3] = function() return i end, point
    kept[i], kept[point.y], text = i % 2 == 0 and list, i, (text .. i):sub(-6)
    table.insert(list, depth(i, point.z))
  end
  assert(kept[40][4] == 40 and kept.n7 == 7 and text == "383940")
end)

job("requests and freezing", function()
  local shared = { list = { {}, {} } }
  assert(host.request(function()
    for i = 1, 6 do compile("g" .. i .. " = {}")() end
    return coroutine.wrap(compile("g1 = nil return g2 and not g1"))()
  end))
  host.freeze(shared)
  assert(select(2, caught(pcall(rawset, shared.list[2], "x", 1))):find("frozen"))
end)

-- host.starve(f) runs f with every allocation refused, so the collector's lists cannot grow.
job("collecting without memory", function()
  local wide, weak, getters = {}, {}, {}
  for i = 1, 700 do wide[i] = i % 2 == 0 and { i } or getters end
  for i = 1, 12 do
    weak[i] = setmetatable({ wide[2], {} }, { __mode = "v" })
    getters[i] = must(coroutine.resume(coroutine.create(function()
      local value = { i }
      coroutine.yield(function() return value[1] end)
    end)))
  end
  host.starve(collectgarbage)
  host.starve(function() repeat until collectgarbage("step") end)
  collectgarbage()
  for i = 2, 700, 2 do assert(wide[i][1] == i) end
  for i = 1, 12 do assert(getters[i]() == i and weak[i][1][1] == 2 and #(weak[i][2] or {}) == 0) end
end)

return jobs
