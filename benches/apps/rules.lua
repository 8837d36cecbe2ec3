-- An event pipeline: stages enrich payments, score them with rules, and aggregate them in windows.
local workload = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/workload.lua")
local random, pick, skewed = workload.random, workload.pick, workload.skewed

local function class(parent)
  local definition = setmetatable({}, { __index = parent })
  definition.__index = definition
  function definition.new(...)
    local object = setmetatable({}, definition)
    object:init(...)
    return object
  end
  return definition
end

local Emitter = class()
function Emitter:init() self.listeners = {} end

function Emitter:on(topic, listener)
  self.listeners[topic] = self.listeners[topic] or {}
  table.insert(self.listeners[topic], listener)
end

function Emitter:emit(topic, ...)
  for _, listener in ipairs(self.listeners[topic] or {}) do listener(...) end
end

local Stage = class(Emitter)
function Stage:init()
  Emitter.init(self)
  self.seen, self.dropped = 0, 0
end

function Stage:pipe(stage)
  self.downstream = stage
  return stage
end

function Stage:push(event)
  self.seen = self.seen + 1
  local result = self:process(event)
  if not result then
    self.dropped = self.dropped + 1
  elseif self.downstream then
    self.downstream:push(result)
  end
end

local Map = class(Stage)
function Map:init(transform)
  Stage.init(self)
  self.transform = transform
end
function Map:process(event) return self.transform(event) end

local Deduplicate = class(Stage)
function Deduplicate:init(size)
  Stage.init(self)
  self.size, self.current, self.previous = size, {}, {}
end

function Deduplicate:process(event)
  if self.seen % self.size == 0 then self.current, self.previous = {}, self.current end
  if self.current[event.id] or self.previous[event.id] then return nil end
  self.current[event.id] = true
  return event
end

local comparisons = {
  equals = function(value, wanted) return value == wanted end,
  above = function(value, limit) return value ~= nil and value > limit end,
  below = function(value, limit) return value ~= nil and value < limit end,
  starts = function(value, prefix) return value:sub(1, #prefix) == prefix end,
  among = function(value, list)
    for _, item in ipairs(list) do
      if item == value then return true end
    end
    return false
  end,
}

local function compile(condition)
  local operator = condition[1]
  if operator == "not" then
    local inner = compile(condition[2])
    return function(event) return not inner(event) end
  elseif operator == "all" or operator == "any" then
    local parts, decisive = {}, operator == "any"
    for i = 2, #condition do parts[i - 1] = compile(condition[i]) end
    return function(event)
      for i = 1, #parts do
        if parts[i](event) == decisive then return decisive end
      end
      return not decisive
    end
  end
  local compare, operand = comparisons[operator], condition[3]
  local outer, inner = condition[2]:match("^([^.]+)%.?(.*)$")
  if inner == "" then return function(event) return compare(event[outer], operand) end end
  return function(event) return compare(event[outer] and event[outer][inner], operand) end
end

local Score = class(Stage)
function Score:init(rules)
  Stage.init(self)
  self.rules = {}
  for i, rule in ipairs(rules) do self.rules[i] = { name = rule[1], points = rule[2], applies = compile(rule[3]) } end
end

function Score:process(event)
  local score, reasons = 0, {}
  for _, rule in ipairs(self.rules) do
    if rule.applies(event) then
      score = score + rule.points
      reasons[#reasons + 1] = rule.name
    end
  end
  event.score = score
  if score < 70 then return event end
  self:emit("blocked", event, reasons)
  return nil
end

local Window = class(Stage)
function Window:init(seconds, key)
  Stage.init(self)
  self.seconds, self.key, self.closes, self.groups = seconds, key, seconds, {}
end

function Window:flush()
  local rows = {}
  for _, group in pairs(self.groups) do rows[#rows + 1] = group end
  table.sort(rows, function(a, b)
    if a.total ~= b.total then return a.total > b.total end
    return a.key < b.key
  end)
  self:emit("report", unpack(rows, 1, math.min(3, #rows)))
  self.groups, self.closes = {}, self.closes + self.seconds
end

function Window:process(event)
  if event.time >= self.closes then self:flush() end
  local key = self.key(event)
  local group = self.groups[key] or { key = key, count = 0, total = 0, worst = 0 }
  group.count, group.total = group.count + 1, group.total + event.amount
  group.worst = math.max(group.worst, event.score)
  self.groups[key] = group
  return event
end

local COUNTRIES, CURRENCIES = { "de", "fr", "us", "br", "jp", "ng" }, { "EUR", "USD", "USD", "JPY" }
local RATES, accounts = { EUR = 1.125, USD = 1, JPY = 0.0078125 }, {}
for id = 1, 3000 do accounts[id] = { country = pick(COUNTRIES), age = random(900), payments = 0, average = 0 } end

local source = Deduplicate.new(500)
local score = source:pipe(Map.new(function(raw)
  if raw.type ~= "payment" then return nil end
  local account, amount = accounts[raw.account], math.floor(raw.amount * RATES[raw.currency] + 0.5)
  local event = {
    id = raw.id, time = raw.time, amount = amount, account = account, merchant = raw.merchant, device = raw.device,
    abroad = raw.country ~= account.country, country = raw.country,
    surge = account.payments > 2 and amount / (account.average + 1) or nil,
  }
  account.payments = account.payments + 1
  account.average = account.average + (amount - account.average) / account.payments
  return event
end)):pipe(Score.new({
  { "large", 25, { "above", "amount", 45000 } },
  { "new-account", 30, { "all", { "below", "account.age", 30 }, { "above", "amount", 5000 } } },
  { "abroad", 15, { "all", { "equals", "abroad", true }, { "not", { "among", "country", { "de", "fr" } } } } },
  { "surge", 35, { "above", "surge", 3 } },
  { "merchant", 20, { "any", { "starts", "merchant", "qu" }, { "among", "merchant", { "dust", "umbra", "iron" } } } },
  { "device", 30, { "any", { "equals", "device.emulated", true }, { "below", "device.version", 3 } } },
  { "regular", -20, { "all", { "above", "account.payments", 40 }, { "equals", "abroad", false } } },
}))
local window = score:pipe(Window.new(600, function(event) return event.country .. "/" .. event.merchant end))

score:on("blocked", function(event, reasons)
  workload.add_text(("payment %d blocked (%d): %s"):format(event.id, event.score, table.concat(reasons, ", ")))
end)
window:on("report", function(...)
  for i = 1, select("#", ...) do
    local row = select(i, ...)
    workload.add_text(("%s n=%d total=%d worst=%d"):format(row.key, row.count, row.total, row.worst))
  end
end)

for id = 1, 135000 do
  source:push({
    id = random(30) == 1 and id - 1 or id, time = id / 2, type = random(8) == 1 and "login" or "payment",
    account = skewed(#accounts), amount = skewed(200000), currency = pick(CURRENCIES), country = pick(COUNTRIES),
    merchant = pick(workload.words),
    device = random(3) > 1 and { version = random(20), emulated = id % 41 == 0 } or nil,
  })
end
while source do
  workload.add_number(source.seen + source.dropped)
  source = source.downstream
end
workload.finish("rules")
