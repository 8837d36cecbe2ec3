-- Runs every opcode and intrinsic, by its quick path and its slow one, `rounds` times without an
-- error, which would unwind the native stack. `probe` is a C function. A unit test checks that no
-- opcode is missing.
local rounds, probe = ...
local function same(...) return ... end
local function one(x) return x end
local function nothing() end
local function old(...) return arg.n end -- luacheck: ignore
local function pick(...) local first = ... return select("#", ...), (select(2, ...)), first end
local function tail(x) return one(x) end
local meta = { __index = function() return one end }
for _, name in ipairs { "newindex", "add", "sub", "mul", "div", "mod", "pow", "unm", "concat", "lt", "eq", "call" } do
  meta["__" .. name] = one
end
local a, b, child = setmetatable({}, meta), setmetatable({}, meta), setmetatable({}, { __index = { field = 1 } })
local function forever() while true do coroutine.yield(1) end end
local wrapped, thread, upvalue, taken = coroutine.wrap(forever), coroutine.create(forever), 0, 0
local long = { ("x"):rep(1100):byte(1, -1) }

local function compare(x, y)
  if x == y then taken = taken + 1 elseif x ~= y then taken = taken - 1 end
  if x < y or x <= y or not (x < y) or not (x <= y) then taken = taken + 1 end -- luacheck: ignore
  if x < y and x <= y and x and not y or x or y then taken = taken + 1 end
  if x == "a" or x ~= "b" and x ~= 0 and x == 0 or x == 0 then taken = taken + 1 end
end

local function compare_constants(x)
  if x < 1 or x <= 1 or x > 1e9 or x >= 1e9 or x == "a" then taken = taken + 1 end
  if x < 1e9 and x <= 1e9 and x > 1 and x >= 1 then taken = taken + 1 end
end

local function calculate(x, y) return x + y, x - y, x * y, x / y, x % y, x ^ y, x + 1, x - 1, x * 2, x / 3, x % 3, 1 - x, -x end

for i = 1, rounds do
  local t, list, record, mixed, empty = {}, { i, 2 }, { x = i }, { x = 1, 1, same(2, 3) }, nil
  upvalue, KEPT, t.x, t[i], list[1], t[1], a.x, a[i] = upvalue + 1, i, record.x, list[i % 2 + 1], list[2], child.field, a.y, a[1]
  record.x, t[t] = not empty, #list + #t + #"abc" + KEPT
  a:method(i .. "x", 1 .. a .. 2, a(1), nothing(), tail(1), same(pick(1, 2)), old(1), function() return i end)
  compare(i, 2) compare(a, b) compare("a", "b") compare_constants(i)
  calculate(i, 2) calculate(a, b) calculate("1", "2")
  for _ = "1", 2 do for _ = 2, 1, -1 do empty = nil end end
  for key in pairs(mixed) do for _ in ipairs(list) do empty = key end end
  for _ in same, 1 do break end
  for _ in pairs(long) do break end
  for _ in ("a"):gmatch("a") do repeat empty = not empty until empty end
  probe() same(probe(1, 2))
  pcall(one, 1) pcall(type, 1) xpcall(one, one) wrapped() coroutine.resume(thread)
  if i % 8 == 0 then pcall(same, unpack(long)) end
  assert(next(list), next(list, 2), ipairs(list)(list, 0), select(1, 1), unpack(list), tonumber(1), tonumber("1"))
  same(tostring("a"), getmetatable(setmetatable(t, child)), rawget(t, 1), rawequal(t, t), type(t))
  same(math.floor(i), math.ceil(i), math.sqrt(i), math.abs(i), math.min(i, 1), math.max(i, 1))
  same(math.sin(i), math.cos(i), math.exp(1), math.log(i), math.fmod(i, 3), math.pow(i, 2), math.random(), math.random(3))
  same(("abc"):byte(1), string.char(97), ("abc"):sub(2), ("abc"):len(), table.insert(list, table.remove(list)))
  same(bit.tobit(i), bit.bnot(i), bit.band(i, 1), bit.bor(i, 1), bit.bxor(i, 1), bit.lshift(i, 1), bit.rshift(i, 1))
  same(bit.arshift(i, 1), bit.rol(i, 1), bit.ror(i, 1))
end
return upvalue
