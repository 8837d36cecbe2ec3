-- Library calls on which 5.1 would run away.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

case("work follows the data, not the numbers", function()
  local t = { "a" }
  table.insert(t, -2 ^ 31, "low")
  values(t[-2 ^ 31], t[1], t[2], (""):rep(2 ^ 31 - 1))("low", nil, "a", "")
  raises("not enough memory", string.rep, "abc", 2 ^ 30)
end)

case("random covers the widest interval", function()
  math.randomseed(1)
  equal(math.random(-2 ^ 31, 2 ^ 31 - 1), 1461095119)
end)

case("sort stays quick against a comparator that makes every pivot the least", function()
  local count, items, rank, ranked, pivot, comparisons = 600, {}, {}, 0, nil, 0
  for i = 1, count do items[i] = i end
  local function rank_of(item) return rank[item] or count + 1 end
  table.sort(items, function(a, b)
    comparisons = comparisons + 1
    if not rank[a] and not rank[b] then
      ranked = ranked + 1
      rank[a == pivot and a or b] = ranked
    end
    pivot = not rank[a] and a or not rank[b] and b or pivot
    return rank_of(a) < rank_of(b)
  end)
  for i = 2, count do assert(rank_of(items[i - 1]) <= rank_of(items[i])) end
  assert(comparisons < 50 * count, comparisons)
end)

case("a count hook stops long calls", function()
  local text = ("ab"):rep(5e5)
  local bytes, mixed = { text:byte(1, 7000) }, { text:byte(1, 7000) }
  local calls = {
    { string.gsub, text, "a", "c" }, { string.find, text, "a.c" }, { string.format, "%q", text },
    { string.rep, text, 4 }, { table.concat, mixed }, { table.sort, bytes }, { table.sort, mixed, rawequal },
  }
  for _, call in ipairs(calls) do
    raises("stopped", function()
      debug.sethook(function() debug.sethook() error("stopped") end, "", 2000)
      call[1](unpack(call, 2))
      debug.sethook()
    end)
  end
end)

check.done()
