-- Conditions and loops.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

local function steps(first, last, step)
  local seen = {}
  for i = first, last, step do seen[#seen + 1] = i end
  return table.concat(seen, " ")
end

case("and and or give an operand", function()
  local operands = { nil, false, 0, "" }
  for i = 1, 4 do
    for j = 1, 4 do
      local a, b = operands[i], operands[j]
      equal(a and b, operands[i > 2 and j or i])
      equal(a or b, operands[i > 2 and i or j])
      equal(not (a and b), i <= 2 or j <= 2)
      local taken = false
      if not a or b then taken = true end
      equal(taken, i <= 2 or j > 2)
    end
  end
  values(false and error("no"), 1 or error("no"), 1 < 2 and 2 < 1 or nil)(false, 1, nil)
end)

case("numeric for", function()
  values(steps(1, 3, 1), steps(3, 1, -1), steps(1, 0, 1), steps(0, 1, 0.5))("1 2 3", "3 2 1", "", "0 0.5 1")
  values(steps("1", "2", "1"), steps(1, 0 / 0, 1), steps(1, 2.9, 1))("1 2", "", "1 2")
  equal(steps(2147483646, 2147483648, 1), "2147483646 2147483647 2147483648")
  equal(steps(-2147483648, -2147483649, -1), "-2147483648 -2147483649")
  raises("'for' initial value must be a number", steps, nil, 1, 1)
  raises("'for' limit must be a number", steps, 1, {}, 1)
  raises("'for' step must be a number", steps, 1, 1, "x")
end)

case("a for loop reads its bounds once", function()
  local limit, count = 3, 0
  for _ = 1, limit do limit, count = 10, count + 1 end
  equal(count, 3)
end)

case("generic for stops at nil, not false", function()
  local results, seen = { false, 1 }, 0
  for _ in function() return results[seen + 1] end do seen = seen + 1 end
  equal(seen, 2)
  local function upto(limit, i) if i < limit then return i + 1, "b", "c", "d" end end
  for a, b, c, d, e in upto, 1, 0 do values(a, b, c, d, e)(1, "b", "c", "d", nil) seen = 0 end
  equal(seen, 0)
  raises("attempt to call a table value", function() for _ in {} do end end)
end)

case("a local named pairs or next is just a function", function()
  local function pairs(t) return ipairs(t) end
  local count = 0
  for _ in pairs({ 1, x = 2 }) do count = count + 1 end
  local function next() end
  for _ in next, { 1 } do count = count + 1 end
  equal(count, 1)
end)

case("break leaves the innermost loop", function()
  local log = ""
  for i = 1, 2 do
    local j = 0
    repeat
      j = j + 1
      if j > i then break end
      log = log .. i .. j .. " "
    until false
  end
  equal(log, "11 21 22 ")
end)

check.done()
