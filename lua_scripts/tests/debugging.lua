-- The debug library.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises, run = check.case, check.equal, check.values, check.raises, check.run

case("getinfo", function()
  local info = run("local t, up = {}, 1\nfunction t.f()\n return debug.getinfo(up, 'nSluf'), nil\nend\nreturn (t.f())")
  values(info.name, info.namewhat, info.what, info.source, info.short_src)("f", "field", "Lua", "=code", "code")
  values(info.linedefined, info.currentline, info.lastlinedefined, info.nups)(2, 3, 4, 1)
  local lines = debug.getinfo(info.func, "L").activelines
  values(lines[2], lines[3], lines[4])(nil, true, true)
  values(debug.getinfo(print).what, debug.getinfo(print).currentline, debug.getinfo(100))("C", -1, nil)
  local function callee() return debug.getinfo(2, "S").what end
  equal((function() return callee() end)(), "tail")
end)

case("locals and upvalues", function()
  local outer = 1
  local function subject(a)
    do local gone = 0 end
    local b = a + 1
    equal(debug.setlocal(1, 1, 10), "a")
    return a, outer, debug.getlocal(1, 2)
  end
  for i = 1, 2 do
    if debug.getupvalue(subject, i) == "outer" then equal(debug.setupvalue(subject, i, 5), "outer") end
  end
  values(subject(1))(10, 5, "b", 2)
  equal(outer, 5)
  raises("level out of range", debug.getlocal, 100, 1)
end)

local function events(mask, source)
  local log, thread = {}, coroutine.create(loadstring(source))
  debug.sethook(thread, function(event, line) log[#log + 1] = line or event end, mask)
  assert(coroutine.resume(thread))
  return table.concat(log, " ")
end

case("hooks", function()
  equal(events("l", "local n = 0\nwhile n < 2 do\n n = n + 1\nend\nreturn n"), "1 2 3 2 3 2 5")
  equal(events("cr", "local function f() end\nlocal function g() return f() end\ng() type(1)"),
    "call call call return tail return call return return")
  local function stop() error("stopped", 0) end
  local thread = coroutine.create(function() while true do end end)
  debug.sethook(thread, stop, "", 100)
  values(debug.gethook(thread))(stop, "", 100)
  values(coroutine.resume(thread))(false, "stopped")
end)

case("the first line event sees arg and the first locals", function()
  local function f(...)
    local unset
    return unset
  end
  local seen
  debug.sethook(function()
    if debug.getinfo(2, "f").func ~= f or seen then return end
    seen = { select(2, debug.getlocal(2, 1)).n, (debug.getlocal(2, 2)) }
  end, "l")
  f(1, 2, 3)
  debug.sethook()
  values(unpack(seen))(3, "unset")
end)

case("traceback", function()
  local thread = coroutine.create(loadstring("local function inner()\n coroutine.yield()\nend\ninner()", "=code"))
  coroutine.resume(thread)
  equal(debug.traceback(thread, "note"),
    "note\nstack traceback:\n\t[C]: in function 'yield'\n\tcode:2: in function 'inner'\n\tcode:4: in main chunk")
  equal(debug.traceback(check), check)
end)

case("raw access", function()
  local meta, userdata, environment = { __metatable = false }, newproxy(), {}
  values(debug.getmetatable(setmetatable({}, meta)), debug.getfenv(debug.setfenv(userdata, environment)))(meta, environment)
  equal(debug.getregistry()._LOADED, package.loaded)
end)

check.done()
