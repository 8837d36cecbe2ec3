-- Input generation and the checksum, kept cheap so that they take little of a program's time.
local workload = {}
local seed, sum = 20240229, 0

-- 1..n, the same on every runtime.
function workload.random(n)
  seed = seed * 48271 % 2147483647
  return seed % n + 1
end

function workload.pick(list) return list[workload.random(#list)] end

-- 1..n, with small values far more common, as with popular pages or busy users.
function workload.skewed(n) return workload.random(workload.random(workload.random(n))) end

function workload.add_number(n) sum = (sum * 31 + n) % 1000000007 end

-- Mixes in the length and one byte, whose position depends on everything before it.
function workload.add_text(text)
  workload.add_number(#text * 256 + (text:byte(sum % (#text + 1)) or 0))
end

function workload.finish(name) print(("%s %d"):format(name, sum)) end

workload.words = {
  "amber", "basalt", "crater", "dust", "eclipse", "ferry", "gravity", "horizon", "iron", "jetty", "krypton",
  "lander", "mare", "nadir", "orbit", "payload", "quartz", "regolith", "summit", "transit", "umbra", "vector",
}

function workload.phrase(count)
  local parts = {}
  for i = 1, count do parts[i] = workload.pick(workload.words) end
  return table.concat(parts, " ")
end

return workload
