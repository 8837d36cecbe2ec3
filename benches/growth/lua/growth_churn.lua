-- Tables whose keys come and go, and garbage that is costly to find.
local T = require "_t"

local function grows(name, size, prepare) T.step(name, function() T.growth(size, prepare) end) end

local function filled(n, key)
  local t = {}
  for i = 1, n do t[key(i)] = i end
  return t
end

local function name(i) return "key" .. i end
local function drop_first(t) for key in pairs(t) do t[key] = nil return key end end

for _ = 1, 5000 do drop_first { 1, x = 1 } drop_first { x = 1 } end
for kind, key in pairs { strings = name, integers = tonumber } do
  grows("emptying " .. kind .. " through pairs", 5000, function(n)
    local t = filled(n, key)
    return function() repeat until not drop_first(t) end
  end)
end

grows("a cache that evicts its first key", 15000, function(n)
  local t = filled(n, name)
  return function() for i = n + 1, 3 * n do drop_first(t) t[name(i)] = i end end
end)

grows("the same, with updates", 15000, function(n)
  local t = filled(n, name)
  return function() for i = n + 1, 3 * n do drop_first(t) t[name(i)], t[name(i - 1)] = i, 0 end end
end)

grows("a short queue beside many keys", 5000, function(n)
  local t = filled(n, name)
  return function()
    for _ = 1, n / 10 do for i = 1, 40 do t[i], t[i - 1] = i, nil end t[40] = nil end
  end
end)

grows("a window that slides down", 5000, function(n)
  return function() local t = {} for i = 4 * n, 1, -1 do t[i], t[i + n] = i, nil end end
end)

grows("one key that comes and goes beside an array", 5000, function(n)
  local t = filled(n, tonumber)
  return function() for i = 1, n do t[-i] = i t[-i] = nil t[2 * n + i] = i t[2 * n + i] = nil end end
end)

grows("a stack at the edge of its capacity", 4096, function(n)
  local t = filled(2 ^ math.ceil(math.log(n) / math.log(2)), tonumber)
  return function() for i = 1, n do t[#t + 1] = i t[#t] = nil t[#t] = nil t[#t + 1] = i end end
end)

grows("the length of an array with far keys", 5000, function(n)
  local size = 2 ^ math.ceil(math.log(n) / math.log(2))
  local t = filled(size, tonumber)
  for power = 31, 0, -1 do t[(size + 1) * 2 ^ power] = power > 0 or nil end
  t[size + 1] = true
  return function() for _ = 1, n do T.check(#t >= size, "length") end end
end)

grows("finalizers that allocate", 10000, function(n)
  local model, kept = newproxy(true), {}
  getmetatable(model).__gc = function() return ("x"):rep(2000) .. #kept + math.random() end
  for i = 1, n do kept[i] = newproxy(model) end
  return function() kept = {} collectgarbage() end
end)

grows("garbage beside many suspended coroutines", 10000, function(n)
  return function()
    local threads = filled(n, function(i) return coroutine.wrap(function() while true do coroutine.yield { i } end end) end)
    for _ = 1, 5 do for resume in pairs(threads) do resume() end end
  end
end)
T.done()
