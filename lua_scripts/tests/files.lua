-- The io and os libraries.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

local path = os.tmpname()

local function containing(text)
  local file = assert(io.open(path, "w+b"))
  assert(file:write(text))
  file:seek("set")
  return file
end

case("read formats", function()
  local file = containing("first\r\n\n 12.5 0x10 rest\0more")
  values(file:read(), file:read("*l"), file:read("*n", "*n", 3, 0))("first\r", "", 12.5, 16, " re", "")
  values(file:read("*n"), file:read("*a"), file:read("*a"), file:read(0), file:read())(nil, "st\0more", "", nil, nil)
  raises("invalid format", file.read, file, "*x")
  file:close()
end)

case("write, seek and append", function()
  containing("abc"):close()
  local file = assert(io.open(path, "a+"))
  values(file:setvbuf("no"), file:write(1.5, "x"), file:flush())(true, true, true)
  values(file:seek("end"), file:seek("cur", -5), file:read(3), file:seek())(7, 2, "c1.", 5)
  values(io.type(file), file:close(), io.type(file), tostring(file), io.type(1))("file", true, "closed file", "file (closed)", nil)
  raises("attempt to use a closed file", file.read, file)
end)

case("lines and the default files", function()
  io.output(path)
  io.write(("x"):rep(10000), "\nlast")
  io.close()
  io.output(io.stdout)
  local lengths = {}
  for line in io.lines(path) do lengths[#lengths + 1] = #line end
  values(unpack(lengths))(10000, 4)
  io.input(path)
  equal(io.read(2), "xx")
  io.input():close()
  io.input(io.stdin)
end)

case("lines of every length, with zero bytes", function()
  for length = 250, 260 do
    local line = ("\0x"):rep(length):sub(1, length)
    local file = containing(line .. "\n" .. line)
    values(file:read("*l", "*l", "*l"))(line, line, nil)
    file:close()
  end
end)

case("a hook may close the file that is being read", function()
  local file = assert(io.open("/dev/zero"))
  raises("attempt to use a closed file", function()
    debug.sethook(function() file:close() debug.sethook() end, "", 5000)
    file:read("*a")
  end)
end)

case("a file that is cut short while open just ends", function()
  containing(("x"):rep(100000)):close()
  local file = assert(io.open(path, "rm"))
  equal(file:read(1), "x")
  containing(""):close()
  equal(#file:read("*a") < 99999, true)
  file:close()
end)

case("standard files stay open", function()
  values(io.stdout:close())(nil, "cannot close standard file")
  local environment = debug.getfenv(io.stdout)
  debug.setfenv(io.stdout, debug.getfenv(io.open))
  values(io.stdout:close())(nil, "cannot close standard file")
  debug.setfenv(io.stdout, environment)
  equal(io.type(io.stdout), "file")
end)

case("the debug library makes no files and breaks none", function()
  local file, proxy, registry = containing("text"), newproxy(true), debug.getregistry()
  local metatable = getmetatable(file)
  registry["FILE*"] = getmetatable(proxy)
  values(io.type(proxy), io.type(file))(nil, "file")
  registry["FILE*"] = metatable
  debug.setmetatable(proxy, metatable)
  raises("FILE* expected, got userdata", file.read, proxy)
  debug.setmetatable(proxy, nil)
  debug.setmetatable(file, nil)
  debug.setmetatable(file, metatable)
  debug.setfenv(file, {})
  values(file:read(), file:close())("text", true)
end)

case("pipes and temporary files", function()
  local pipe, temporary = io.popen("echo piped"), io.tmpfile()
  temporary:write(pipe:read("*a"))
  temporary:seek("set")
  values(temporary:lines()(), pipe:close(), temporary:close(), os.execute("exit 3"))("piped", true, true, 768)
end)

case("failures are results", function()
  values(os.rename(path, path .. ".moved"), os.remove(path .. ".moved"))(true, true)
  values(io.open(path))(nil, path .. ": No such file or directory", 2)
  values(os.remove(path))(nil, path .. ": No such file or directory", 2)
  equal(os.getenv("NO_SUCH_VARIABLE"), nil)
end)

case("time", function()
  equal(os.date("!%Y-%m-%d %H:%M:%S %j", 951782400), "2000-02-29 00:00:00 060")
  local moment = os.time({ year = 2020, month = 14, day = 1 })
  local parts = os.date("*t", moment)
  values(parts.year, parts.month, parts.hour, parts.wday, os.time(parts))(2021, 2, 12, 2, moment)
  values(os.difftime(10, 4), os.setlocale(), os.clock() >= 0)(6, "C", true)
  raises("field 'day' missing in date table", os.time, { year = 2020, month = 1 })
end)

check.done()
