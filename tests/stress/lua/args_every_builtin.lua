-- Every built-in that leaves the system alone gets every kind of value, directly and in each role.
local T = require "_t"
local random = T.random(11)
local SKIPPED = { print = 1, dofile = 1, loadfile = 1, require = 1, module = 1, debug = 1, sethook = 1, getregistry = 1,
                  collectgarbage = 1, rep = 1, load = 1, setfenv = 1, getfenv = 1, setlocal = 1, getlocal = 1, getinfo = 1 }
local builtins = { os.date, os.time, os.difftime, io.type, ipairs {}, (("a"):gmatch(".")) }
for _, library in ipairs { _G, string, table, math, coroutine, bit, debug } do
  for name, value in pairs(library) do
    if type(value) == "function" and not SKIPPED[name] and value ~= debug.setmetatable then builtins[#builtins + 1] = value end
  end
end

local function fresh_values()
  local suspended, failed = coroutine.create(function() pcall(coroutine.yield) end), coroutine.create(function() error() end)
  coroutine.resume(suspended)
  coroutine.resume(failed)
  local meta = { __call = pcall, __tostring = error, __lt = rawequal, __index = rawget }
  return { false, true, "", "a", "%", "(.-)%1", "\0", "7", "%s%d", "*t", {}, { 3, 1, 2 }, { [2 ^ 31 - 1] = 1, "a", nil, "c" },
           setmetatable({}, meta), newproxy(true), suspended, failed, function(...) return ... end, pcall, error, next,
           coroutine.wrap(function() coroutine.yield() end), 2, 3, unpack(T.extremes) }
end

local function with_random_values(name, use)
  T.step(name, function()
    local succeeded = 0
    for _, builtin in ipairs(builtins) do
      local values = fresh_values()
      local function pick() return values[random(#values + 1)] end
      for _ = 1, 300 do
        local arguments = { pick(), pick(), pick(), pick() }
        if coroutine.resume(coroutine.create(use), builtin, unpack(arguments, 1, random(5) - 1)) then succeeded = succeeded + 1 end
      end
    end
    T.check(succeeded > 1000, "only " .. succeeded .. " calls succeeded")
  end)
end

with_random_values("called", function(builtin, ...) return { builtin(...) } end)
with_random_values("as a handler", function(builtin, first) return xpcall(function() error(first) end, builtin) end)
with_random_values("as an iterator", function(builtin, state, control)
  local rounds = 0
  for _, _, _ in builtin, state, control do
    rounds = rounds + 1
    if rounds == 3 then break end
  end
end)
with_random_values("as a metamethod", function(builtin, first, second)
  local object = setmetatable({}, { __index = builtin, __newindex = builtin, __concat = builtin, __le = builtin, __call = builtin })
  for _, use in ipairs { function() return object[first] end, function() object[first] = second end,
                         function() return first .. object .. second end, function() return object <= object end, object } do
    pcall(use, first, second)
  end
end)
with_random_values("as a hook", function(builtin)
  debug.sethook(builtin, "crl", 3)
  pcall(type, 1)
  debug.sethook()
end)
T.done()
