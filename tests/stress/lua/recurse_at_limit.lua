-- Each kind of frame is started at each of the last depths before a stack overflow.
local T = require "_t"
local function same(...) return ... end
local object = setmetatable({}, { __index = same, __newindex = same, __concat = same, __lt = same, __call = same })
local OPERATIONS = {
  function() return object.x end,
  function() object.x = 1 return 1 .. object .. 2, object < object end,
  function() return object(1, 2) end,
  function() return same(unpack({}, 1, 30)) end,
  function() return xpcall(error, debug.traceback) end,
  function() return pcall(pcall, pcall, same, 1) end,
  function() return coroutine.wrap(function(...) coroutine.yield(unpack({}, 1, 30)) return ... end)(1) end,
  function() for _ in same, 1 do break end return ("ab"):gsub(".", same) end,
  function() getmetatable(newproxy(true)).__gc = same return collectgarbage("step") end,
  function() return loadstring("return ...")(1) end,
  function() debug.sethook(same, "crl", 1) same() debug.sethook() end,
}

local function at_the_limit(name, descend)
  T.step(name, function()
    local levels, succeeded = 0, 0
    -- The overflow is caught near the top, and the operations run while the recursion unwinds.
    local function recurse()
      descend(recurse)
      levels = levels + 1
      if levels > 25 then return end
      for _, operation in ipairs(OPERATIONS) do
        if pcall(operation) then succeeded = succeeded + 1 end
        debug.sethook()
      end
    end
    recurse()
    T.check(levels > 25 and succeeded > 0, levels .. " levels, " .. succeeded .. " operations")
  end)
end

at_the_limit("pcall", pcall)
at_the_limit("xpcall", function(recurse) return xpcall(recurse, same) end)
at_the_limit("varargs", function(recurse) return pcall(function(...) recurse(...) end, 1, 2, 3) end)
at_the_limit("metamethods", function(recurse) pcall(function() return setmetatable({}, { __index = recurse }).x end) end)
at_the_limit("native calls", function(recurse) pcall(string.gsub, "a", "a", recurse) end)
at_the_limit("coroutines", function(recurse) coroutine.resume(coroutine.create(recurse)) end)
T.done()
