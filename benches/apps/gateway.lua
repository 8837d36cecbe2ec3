-- A proxy on a simulated event loop: a coroutine per request, pools, retries and circuit breakers.
local workload = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/workload.lua")
local random, pick = workload.random, workload.pick

local Loop = { now = 0, serial = 0, timers = {} }

local function earlier(a, b)
  if a.time ~= b.time then return a.time < b.time end
  return a.serial < b.serial
end

function Loop:schedule(delay, task, value)
  self.serial = self.serial + 1
  local heap, timer = self.timers, { time = self.now + delay, serial = self.serial, task = task, value = value }
  local index = #heap + 1
  while index > 1 do
    local parent = math.floor(index / 2)
    if not earlier(timer, heap[parent]) then break end
    heap[index], index = heap[parent], parent
  end
  heap[index] = timer
end

function Loop:next_timer()
  local heap = self.timers
  local first, last = heap[1], table.remove(heap)
  local index, size = 1, #heap
  if size == 0 then return first end
  while index * 2 <= size do
    local child = index * 2
    if child < size and earlier(heap[child + 1], heap[child]) then child = child + 1 end
    if not earlier(heap[child], last) then break end
    heap[index], index = heap[child], child
  end
  heap[index] = last
  return first
end

function Loop:spawn(body, value) self:schedule(0, coroutine.create(body), value) end

function Loop:sleep(delay)
  self:schedule(delay, coroutine.running())
  coroutine.yield()
end

-- Runs the jobs concurrently and returns their results in order.
function Loop:gather(jobs)
  local parent, results, pending = coroutine.running(), {}, #jobs
  for index, job in ipairs(jobs) do
    self:spawn(function()
      results[index] = job()
      pending = pending - 1
      if pending == 0 then self:schedule(0, parent, results) end
    end)
  end
  return coroutine.yield()
end

function Loop:run()
  for timer in self.next_timer, self do
    self.now = timer.time
    assert(coroutine.resume(timer.task, timer.value))
  end
end

local Pool = {}
Pool.__index = Pool

function Pool.new(size) return setmetatable({ unopened = size, idle = {}, waiting = {} }, Pool) end

function Pool:acquire()
  if #self.idle > 0 then return table.remove(self.idle) end
  if self.unopened > 0 then
    self.unopened = self.unopened - 1
    return { uses = 0 }
  end
  if #self.waiting >= 20 then return nil, "pool exhausted" end
  table.insert(self.waiting, (coroutine.running()))
  return coroutine.yield()
end

function Pool:release(connection)
  local waiter = table.remove(self.waiting, 1)
  if waiter then Loop:schedule(0, waiter, connection) else table.insert(self.idle, connection) end
end

local Service = {}
Service.__index = Service

function Service.new(name, latency, failure_odds)
  local peers = {}
  for i = 1, 4 do
    peers[i] = { name = name .. "-" .. i, weight = i, credit = 0, failures = 0, retry_at = 0, pool = Pool.new(6) }
  end
  return setmetatable({ name = name, peers = peers, latency = latency, failure_odds = failure_odds }, Service)
end

-- Weighted round robin over the peers whose circuit is closed.
function Service:choose()
  local best, total = nil, 0
  for _, peer in ipairs(self.peers) do
    if peer.retry_at <= Loop.now then
      peer.credit, total = peer.credit + peer.weight, total + peer.weight
      if not best or peer.credit > best.credit then best = peer end
    end
  end
  if best then best.credit = best.credit - total end
  return best
end

function Service:attempt(path)
  local peer = self:choose()
  if not peer then return nil, "no live peers" end
  local connection, problem = peer.pool:acquire()
  if not connection then return nil, problem end
  connection.uses = connection.uses + 1
  Loop:sleep(random(self.latency))
  peer.pool:release(connection)
  if random(self.failure_odds) == 1 then
    peer.failures = peer.failures + 1
    if peer.failures >= 3 then peer.retry_at, peer.failures = Loop.now + 200, 0 end
    return nil, peer.name .. " reset the connection"
  end
  peer.failures = 0
  return { status = 200, headers = { via = peer.name }, body = self.name .. ":" .. path }
end

function Service:call(path)
  local reply, problem
  for attempt = 1, 3 do
    reply, problem = self:attempt(path)
    if reply then return reply end
    Loop:sleep(2 ^ attempt + random(4))
  end
  return { status = 502, headers = {}, body = problem }
end

local auth = Service.new("auth", 6, 200)
local backends = { Service.new("stock", 20, 12), Service.new("price", 12, 40), Service.new("reviews", 45, 4) }
local histogram = setmetatable({}, { __index = function() return 0 end })

local function serve(request)
  local started, reply = Loop.now, auth:call("/check/" .. request.user)
  if reply.status == 200 and request.page then
    local jobs, parts = {}, {}
    for i, backend in ipairs(backends) do
      jobs[i] = function() return backend:call(request.path) end
    end
    for _, part in ipairs(Loop:gather(jobs)) do
      if part.status == 200 then parts[#parts + 1] = part.body .. "@" .. part.headers.via end
    end
    reply = { status = #parts == #jobs and 200 or 206, body = table.concat(parts, "\n") }
  elseif reply.status == 200 then
    reply = pick(backends):call(request.path)
  end
  local elapsed = Loop.now - started
  local bucket = math.min(math.ceil(elapsed / 10), 20)
  histogram[bucket] = histogram[bucket] + 1
  workload.add_text(("%s %s %d %d %dms"):format(request.user, request.path, reply.status, #reply.body, elapsed))
end

Loop:spawn(function(count)
  for _ = 1, count do
    Loop:spawn(serve, { user = pick(workload.words), path = "/item/" .. random(5000), page = random(2) == 1 })
    if random(3) == 1 then Loop:sleep(random(6)) end
  end
end, 26000)
Loop:run()
for bucket = 0, 20 do workload.add_number(histogram[bucket]) end
workload.finish("gateway")
