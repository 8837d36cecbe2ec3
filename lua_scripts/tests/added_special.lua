-- perilune.special: names that belong to the running call or thread.
-- luacheck: globals MATCH PREMATCH POSTMATCH CAPTURES LAST_PAREN_MATCH ERROR_INFO ERROR_POSITION ARGV PID
-- luacheck: globals inherited plain
local find = string.find
setmetatable(_G, { __index = { inherited = 1 } })
local special = require "perilune.special"
plain = 2
assert(inherited == 1 and rawget(_G, "plain") == 2 and MATCH == nil and CAPTURES == nil and ERROR_INFO == nil)

assert(find("a key=12;", "(%a+)=()(%d+)") == 3)
assert(MATCH == "key=12" and PREMATCH == "a " and POSTMATCH == ";" and LAST_PAREN_MATCH == "12")
CAPTURES[1] = "changed"
assert(table.concat(CAPTURES, " ") == "key 7 12" and special.MATCH == MATCH)
assert(("abc"):match("b") == "b" and #CAPTURES == 0 and LAST_PAREN_MATCH == nil and POSTMATCH == "c")
assert(("a.c"):find(".", 1, true) == 2 and PREMATCH == "a")
assert(not ("abc"):find("x") and MATCH == nil and PREMATCH == nil)
assert(string.match(1234, "23") and PREMATCH == "1")

-- Hot enough to be compiled and inlined. Each call reuses the slots of the one before.
local function fresh(text, ...)
  local before = MATCH
  text:match("%d+")
  return before, MATCH, ...
end
local function small(text) if text then find(text, "%d+") end return MATCH end
local function silent(text) return (text:match("%a")) end
local function tail(count, ...)
  assert(MATCH == nil)
  find("x", "x")
  if count > 0 then return tail(count - 1, ...) end
  return small()
end
local rounds = os.getenv("PERILUNE_GC") and 20 or 100000
find("outer", "ut")
for round = 1, rounds do
  local text = tostring(round)
  local before, after = fresh(text, round)
  assert(before == nil and after == text and small(text) == text and small() == nil and silent("z") == "z")
end
assert(tail(rounds, 1, 2) == nil and MATCH == "ut")

local function nested(depth)
  find(tostring(depth), ".+")
  if depth > 0 then nested(depth - 1) end
  assert(MATCH == tostring(depth))
end
nested(20)
assert(not pcall(function() find("lost", ".+") error(MATCH, 0) end) and ERROR_INFO == "lost" and MATCH == "ut")

local function thrower(value) error(value) end
local object = {}
assert(select(2, pcall(function() thrower(object) end)) == object and ERROR_INFO == object)
assert(ERROR_POSITION:find("in function 'thrower'", 1, true))
assert(pcall(type, 1) and not loadstring("(") and ERROR_INFO == object)
xpcall(thrower, function() return "handled" end)
assert(ERROR_INFO == "handled")

local thread = coroutine.create(function()
  assert(ERROR_INFO == nil and MATCH == nil)
  find("inner", "nn")
  pcall(error, "its own")
  coroutine.yield()
  assert(MATCH == "nn" and ERROR_INFO == "its own")
  thrower(object)
end)
assert(coroutine.resume(thread) and ERROR_INFO == "handled")
assert(not coroutine.resume(thread) and ERROR_INFO == object and ERROR_POSITION:find("thrower"))

for _, assign in ipairs { function() MATCH = 1 end, function() special.PID = 1 end } do
  assert(not pcall(assign) and ERROR_INFO:find("added_special.lua:%d+: attempt to assign to read%-only variable"))
end

arg[1], arg[2] = "one", "two"
assert(table.concat(ARGV, " ") == "one two" and ARGV[0] == nil and ARGV ~= ARGV)
assert(PID == assert(io.open("/proc/self/stat")):read("*n"))
print("ok")
