-- Varargs: select, packing, unpacking and forwarding through wrappers.
local unpack = unpack

local sum = 0
local function mix(n)
  sum = (sum * 31 + n) % 1000000007
end

local function total(...)
  local n = 0
  for i = 1, select("#", ...) do n = n + (select(i, ...) or 0) end
  return n
end

local function pack(...) return { n = select("#", ...), ... } end

local function doubled(first, ...)
  if first == nil then return end
  return first * 2, doubled(...)
end

local function counted(f)
  local function finish(...) return select("#", ...), ... end
  return function(...) return finish(f(...)) end
end

local function largest(...)
  local best = 0
  for _, v in ipairs({ ... }) do
    if v > best then best = v end
  end
  return best
end

local wrapped = counted(counted(doubled))
local pool = { 8, 3, 5, 13, 1, 21, 2, 34 }

for i = 1, 210000 do
  mix(total(i, 2, nil, 4, i % 9))
  local args = pack(i, nil, i % 7, nil)
  mix(total(unpack(args, 1, args.n)) + args.n)
  mix(largest(wrapped(i % 40, unpack(pool, 1, i % 8 + 1))))
end

print(string.format("varargs %d", sum))
