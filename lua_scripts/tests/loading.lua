-- Loading chunks, dumps and modules.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises, run = check.case, check.equal, check.values, check.raises, check.run

local function with_file(text, body)
  local path = os.tmpname()
  local file = assert(io.open(path, "wb"))
  assert(file:write(text))
  file:close()
  local ok, problem = pcall(body, path)
  os.remove(path)
  assert(ok, problem)
end

case("load pulls pieces from a reader that may collect", function()
  local source, position = "local a = 'one' .. ... return a, 12.5", 0
  values(load(function()
    position = position + 1
    collectgarbage()
    return source:sub(position, position)
  end)("two"))("onetwo", 12.5)
  values(load(function() error("stop", 0) end))(nil, "stop")
  raises("reader function must return a string", assert, load(function() return {} end))
end)

case("chunk names", function()
  values(pcall(loadstring("error('x')")))(false, [[[string "error('x')"]:1: x]])
  values(pcall(loadstring("--\nerror('x')")))(false, [[[string "--..."]:2: x]])
  values(pcall(loadstring("error('x')", "@a/b.lua")))(false, "a/b.lua:1: x")
end)

case("a dump keeps code and lines, not upvalues", function()
  local original = run("local up = 1\nreturn function(a, ...)\n if a then return up, 'z\\0', ... end\n error('x')\nend")
  local dump = string.dump(original)
  local copy = assert(loadstring(string.dump(assert(loadstring(dump)))))
  equal(dump:sub(1, 5), "\27LuaQ")
  values(copy(true, 2))(nil, "z\0", 2)
  values(pcall(copy))(false, "code:4: x")
  values(debug.getupvalue(copy, 1))("up", nil)
  equal(loadstring(dump:sub(1, -3)), nil)
  raises("unable to dump given function", string.dump, print)
end)

case("files", function()
  with_file("#!/usr/bin/env lua\nreturn debug.getinfo(1).currentline, ...", function(path)
    values(dofile(path))(2)
    values(loadfile(path)("argument"))(2, "argument")
  end)
  raises("cannot open /no/such.lua", dofile, "/no/such.lua")
end)

case("a first line that starts with # may be of any length", function()
  local path, code = os.tmpname(), "return debug.getinfo(1).currentline"
  for _, length in ipairs({ 0, 4093, 4094, 4095, 4096, 10000 }) do
    for body, line in pairs({ [code] = 2, [string.dump(loadstring(code))] = 1 }) do
      local file = assert(io.open(path, "wb"))
      file:write("#", ("!"):rep(length), "\n", body)
      file:close()
      equal(dofile(path), line)
    end
  end
  os.remove(path)
  values(loadfile("/"))(nil, "cannot read /: Is a directory")
end)

case("require loads once", function()
  with_file("loads = (loads or 0) + 1 return { name = ... }", function(path)
    local saved = package.path
    package.path = "/no/?.lua;" .. path
    local module = require("some.thing")
    package.path = saved
    values(module.name, require("some.thing"), package.loaded["some.thing"], loads)("some.thing", module, module, 1)
  end)
  package.preload.silent = function() end
  equal(require("silent"), true)
  raises("no field package.preload['absent']", require, "absent")
  package.preload.circular = function() require("circular") end
  raises("loop or previous error loading module 'circular'", require, "circular")
end)

case("module", function()
  run("module('outer.inner', package.seeall) function kind() return type(_M) end")
  values(outer.inner.kind(), outer.inner._NAME, outer.inner._PACKAGE, kind)("table", "outer.inner", "outer.", nil)
end)

check.done()
