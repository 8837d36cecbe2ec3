-- table.sort on each of its paths.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

local function list(count, item)
  local t = {}
  for i = 1, count do t[i] = item(i) end
  return t
end

case("ties land where 5.1 leaves them", function()
  local rows = list(20, function(i) return { id = i, rank = i * 7 % 4 } end)
  table.sort(rows, function(a, b) return a.rank < b.rank end)
  equal(table.concat(list(20, function(i) return rows[i].id end), " "), "20 16 8 4 12 11 19 3 15 7 18 14 10 6 2 9 13 17 5 1")
  local zeros = list(9, function(i) return tonumber(i % 3 == 0 and "-0" or "0") end)
  table.sort(zeros)
  equal(table.concat(zeros, " "), "0 -0 0 0 0 -0 0 0 -0")
end)

case("strings sort by their bytes", function()
  local words = { "abcd\200", "abc", "", "abcd", "\255aaa", "abce", "abcd\0", "b", ("a"):rep(2000), "abcd" }
  table.sort(words)
  values(unpack(words))("", ("a"):rep(2000), "abc", "abcd", "abcd", "abcd\0", "abcd\200", "abce", "b", "\255aaa")
  table.remove(words, 2)
  table.sort(words, function(a, b) return a > b end)
  table.sort(words)
  values(unpack(words))("", "abc", "abcd", "abcd", "abcd\0", "abcd\200", "abce", "b", "\255aaa")
end)

case("an array too large to sort in one go", function()
  local t = {}
  for i = 1, 70000 do t[i] = i * 7919 % 70001 end
  table.sort(t)
  for i = 1, 70000 do
    if t[i] ~= i then equal(t[i], i) end
  end
end)

case("items outside the array part", function()
  local t = { [1] = 3, [2] = 5, [3] = 1, [4] = 4, [5] = 2, name = "kept" }
  table.sort(t)
  values(t.name, unpack(t))("kept", 1, 2, 3, 4, 5)
end)

case("__lt orders objects", function()
  local class = { __lt = function(a, b) return a[1] < b[1] end }
  local t = list(10, function(i) return setmetatable({ i * 3 % 11 }, class) end)
  table.sort(t)
  for i = 1, 10 do equal(t[i][1], i) end
  raises("attempt to compare two table values", table.sort, { {}, {} })
  raises("function expected, got number", table.sort, {}, 1)
end)

case("a comparator may empty the table", function()
  local t, calls = list(50, function(i) return { i * 17 % 53 } end), 0
  raises("attempt to index", table.sort, t, function(a, b)
    calls = calls + 1
    if calls == 10 then
      for key in pairs(t) do t[key] = nil end
      collectgarbage()
    end
    return a[1] < b[1]
  end)
  equal(next(t), nil)
end)

check.done()
