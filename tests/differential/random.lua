-- Seeded choices, the same on every runtime.
local random = {}
local state = 1

function random.integer(low, high)
  state = state * 48271 % 2147483647
  return low + math.floor(state / 2147483647 * (high - low + 1))
end

function random.seed(seed)
  state = seed % 2147483646 + 1
  -- Squaring keeps the streams of neighbouring seeds from being multiples of each other.
  for _ = 1, 4 do state = (random.integer(0, 2 ^ 26) ^ 2 + state) % 2147483646 + 1 end
end

function random.one_in(n) return random.integer(1, n) == 1 end

function random.pick(list) return list[random.integer(1, #list)] end

-- Joins between low and high results of piece().
function random.sequence(low, high, piece, separator)
  local parts = {}
  for i = 1, random.integer(low, high) do parts[i] = piece() end
  return table.concat(parts, separator)
end

return random
