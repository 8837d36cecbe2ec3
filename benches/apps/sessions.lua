-- The state a gateway keeps between requests: LRU caches with expiry, sessions and rate limits.
local workload = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/workload.lua")
local random, pick, skewed = workload.random, workload.pick, workload.skewed

local now = 0

local Cache = {}
Cache.__index = Cache

function Cache.new(capacity, on_evict)
  local head = {}
  head.next, head.previous = head, head
  return setmetatable({
    capacity = capacity, size = 0, entries = {}, head = head, on_evict = on_evict, hits = 0, misses = 0,
  }, Cache)
end

local function unlink(entry) entry.previous.next, entry.next.previous = entry.next, entry.previous end

local function push_front(head, entry)
  entry.next, entry.previous = head.next, head
  head.next.previous = entry
  head.next = entry
end

function Cache:delete(key)
  local entry = self.entries[key]
  if not entry then return false end
  unlink(entry)
  self.entries[key], self.size = nil, self.size - 1
  if self.on_evict then self.on_evict(key, entry.value) end
  return true
end

function Cache:get(key)
  local entry = self.entries[key]
  if entry and entry.expires and entry.expires <= now then
    self:delete(key)
    entry = nil
  end
  if not entry then
    self.misses = self.misses + 1
    return nil
  end
  unlink(entry)
  push_front(self.head, entry)
  self.hits = self.hits + 1
  return entry.value
end

function Cache:set(key, value, lifetime)
  self:delete(key)
  if self.size >= self.capacity then self:delete(self.head.previous.key) end
  local entry = { key = key, value = value, expires = lifetime and now + lifetime }
  push_front(self.head, entry)
  self.entries[key], self.size = entry, self.size + 1
  return value
end

function Cache:fetch(key, lifetime, load, ...)
  return self:get(key) or self:set(key, load(...), lifetime)
end

local TokenBucket = {}
TokenBucket.__index = TokenBucket

function TokenBucket.new(rate, burst)
  return setmetatable({ rate = rate, burst = burst, buckets = Cache.new(1500) }, TokenBucket)
end

function TokenBucket:allow(key)
  local bucket = self.buckets:get(key) or self.buckets:set(key, { tokens = self.burst, updated = now })
  bucket.tokens = math.min(self.burst, bucket.tokens + (now - bucket.updated) * self.rate)
  bucket.updated = now
  if bucket.tokens < 1 then return false, math.ceil((1 - bucket.tokens) / self.rate) end
  bucket.tokens = bucket.tokens - 1
  return true
end

local SlidingWindow = {}
SlidingWindow.__index = SlidingWindow

function SlidingWindow.new(limit, seconds)
  return setmetatable({ limit = limit, seconds = seconds, counts = Cache.new(3000) }, SlidingWindow)
end

function SlidingWindow:allow(key)
  local window, elapsed = math.floor(now / self.seconds), now % self.seconds
  local current_key = key .. ":" .. window
  local current, previous = self.counts:get(current_key) or 0, self.counts:get(key .. ":" .. window - 1) or 0
  if previous * (1 - elapsed / self.seconds) + current >= self.limit then
    return false, math.ceil(self.seconds - elapsed)
  end
  self.counts:set(current_key, current + 1, 2 * self.seconds)
  return true
end

local abandoned, serial = 0, 0
local sessions = Cache.new(1500, function(_, session) abandoned = abandoned + #session.cart end)
local profiles, prices = Cache.new(800), Cache.new(300)
local limits = { { "address", TokenBucket.new(0.5, 8) }, { "account", SlidingWindow.new(25, 30) } }

local function load_profile(account)
  return { name = account, plan = pick({ "free", "free", "pro" }), roles = { reader = true, buyer = random(5) > 1 } }
end

local function load_price(product) return 199 + product * 37 % 5000 end

local function parse_cookies(header)
  local cookies = {}
  for name, value in header:gmatch("([%w_]+)=([^;]*)") do cookies[name] = value end
  return cookies
end

local function open_session(request)
  local session = sessions:get(parse_cookies(request.cookie).sid or "")
  if session then return session, nil end
  serial = serial + 1
  local id = ("%08x%04x"):format(random(2 ^ 30), serial % 65536)
  return sessions:set(id, { id = id, cart = {}, recent = {}, views = 0 }, 300), "sid=" .. id .. "; theme=dark"
end

local actions = {}

function actions.view(session, request)
  session.views = session.views + 1
  table.insert(session.recent, 1, request.product)
  if #session.recent > 5 then table.remove(session.recent) end
  return 200, prices:fetch(request.product, 20, load_price, request.product)
end

function actions.add(session, request)
  for _, line in ipairs(session.cart) do
    if line.product == request.product then
      line.quantity = line.quantity + 1
      return 200, line.quantity
    end
  end
  table.insert(session.cart, { product = request.product, quantity = 1 })
  return 201, #session.cart
end

function actions.checkout(session, _, profile)
  if not profile.roles.buyer then return 403, 0 end
  local total = 0
  for _, line in ipairs(session.cart) do
    total = total + line.quantity * prices:fetch(line.product, 20, load_price, line.product)
  end
  session.cart = {}
  return 200, profile.plan == "pro" and math.floor(total * 0.9) or total
end

function actions.logout(session) return 204, sessions:delete(session.id) and 1 or 0 end

local function handle(request)
  for _, limit in ipairs(limits) do
    local allowed, wait = limit[2]:allow(request[limit[1]])
    if not allowed then return { status = 429, value = wait } end
  end
  local session, cookie = open_session(request)
  local profile = profiles:fetch(request.account, 60, load_profile, request.account)
  local status, value = actions[request.action](session, request, profile)
  return { status = status, value = value, cookie = cookie }
end

local clients = {}
for i = 1, 4000 do
  clients[i] = { address = ("10.0.%d.%d"):format(random(12), random(250)), account = "user" .. i, cookie = "" }
end
local MIX = { "view", "view", "view", "view", "view", "view", "add", "add", "add", "checkout" }
for _ = 1, 48000 do
  now = now + random(16) / 1024
  local client = clients[skewed(#clients)]
  local reply = handle({
    address = client.address, account = client.account, cookie = client.cookie, product = skewed(900),
    action = random(60) == 1 and "logout" or pick(MIX),
  })
  client.cookie = reply.cookie or client.cookie
  workload.add_number(reply.status + reply.value)
end
for _, cache in ipairs({ sessions, profiles, prices }) do workload.add_number(cache.hits * 3 + cache.misses) end
workload.add_number(abandoned)
workload.finish("sessions")
