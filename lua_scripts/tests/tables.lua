-- Tables and the table library.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

case("keys", function()
  local t, key = { "a", [2.5] = "b", ["1"] = "c", [true] = "d", [2 ^ 53] = "e", [0] = "f", [-1] = "g" }, {}
  t[key], t[print] = "h", "i"
  values(t[1.0], t[5 / 2], t["1"], t[true], t[2 ^ 53], t[0], t[-1], t[key], t[print])("a", "b", "c", "d", "e", "f", "g", "h", "i")
  values(t[nil], t[0 / 0], t[{}], t[false])(nil, nil, nil, nil)
end)

case("a sequence may be built in any order", function()
  local down, scattered = {}, {}
  for i = 100, 1, -1 do down[i] = i end
  for i = 1, 100 do scattered[i * 37 % 101] = true end
  values(#down, #scattered)(100, 100)
  for i = 100, 41, -1 do down[i] = nil end
  values(#down, table.getn(down), table.maxn({ 1, [7.5] = 1, x = 1 }))(40, 40, 7.5)
end)

case("a traversal may change and clear fields", function()
  local t, total = {}, 0
  for i = 1, 40 do t[i], t["k" .. i] = i, i end
  for key, value in pairs(t) do t[key] = value * 2 end
  for key, value in pairs(t) do
    total, t[key] = total + value, nil
    if value % 16 == 0 then collectgarbage() end
  end
  values(total, next(t))(3280, nil)
  raises("invalid key to 'next'", next, { a = 1 }, "b")
end)

case("a queue leaves nothing behind", function()
  local queue = {}
  for i = 1, 500 do queue[i], queue[i - 3] = i, nil end
  local total = 0
  for key in pairs(queue) do total = total + key end
  equal(total, 498 + 499 + 500)
end)

case("insert, remove, concat, unpack", function()
  local t = { "b" }
  table.insert(t, "d") table.insert(t, 1, "a") table.insert(t, 3, "c")
  values(table.concat(t), table.concat(t, ", ", 2, 3), table.concat(t, "", 3, 2))("abcd", "b, c", "")
  values(table.remove(t, 1), table.remove(t), unpack(t))("a", "d", "b", "c")
  values(unpack(t, 0, 3))(nil, "b", "c", nil)
  values(table.remove({}))()
  raises("wrong number of arguments to 'insert'", table.insert, t, 1, 2, 3)
  raises("at index 2 in table for 'concat'", table.concat, { 1, {} })
end)

case("the library ignores metamethods", function()
  local t = setmetatable({}, { __index = error, __newindex = error })
  table.insert(t, "a")
  for i in ipairs(t) do equal(i, 1) end
  values(unpack(t, 1, 2))("a", nil)
end)

case("sort", function()
  local numbers, words = {}, { "pear", "Fig", "apple" }
  for i = 1, 100 do numbers[i] = i * 37 % 101 end
  table.sort(numbers, function(a, b) return a > b end)
  for i = 1, 100 do equal(numbers[i], 101 - i) end
  table.sort(words)
  values(unpack(words))("Fig", "apple", "pear")
  raises("attempt to compare", table.sort, { 1, "a" })
  raises("invalid order function for sorting", table.sort, { 1, 2, 3, 4, 5 }, function() return true end)
end)

case("foreach and foreachi stop at a result", function()
  equal(table.foreachi({ "a", "b", "c" }, function(i, v) return i == 2 and v or nil end), "b")
  equal(table.foreach({ key = 1 }, function(k) return k end), "key")
end)

case("the length of a long constructor with holes is 5.1's", function()
  for count, length in pairs({ [16] = 16, [17] = 7, [27] = 12, [70] = 34 }) do
    local half = math.floor(count / 2)
    local items = ("1,"):rep(half - 1) .. "nil,nil,nil," .. ("1,"):rep(count - half - 2)
    equal(#loadstring("return {" .. items .. "}")(), length)
  end
end)

case("next continues after a key that was removed twice and collected each time", function()
  -- Only the coroutine holds the key, so the collector can come to the table first.
  local function traverse(t)
    local key, visits = {}, 0
    t[key] = 1 t[key] = nil
    coroutine.yield()
    t[5.5] = 0 t[key] = 1
    local at = next(t)
    while at do
      visits = visits + 1
      if at == key then t[key] = nil coroutine.yield() end
      at = next(t, at)
    end
    return visits
  end
  local step = coroutine.wrap(traverse)
  local t = { [0.5] = 0, [1.5] = 0, [2.5] = 0, [3.5] = 0, [4.5] = 0 }
  step(t)
  collectgarbage()
  step()
  collectgarbage()
  equal(step(), 7)
end)

check.done()
