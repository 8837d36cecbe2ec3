-- A configuration service: parse INI text, JSON overrides and a query, merge, validate, and encode.
local workload = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/workload.lua")
local random, pick, phrase = workload.random, workload.pick, workload.phrase

local function trim(text) return text:match("^%s*(.-)%s*$") end

local function split(text, separator)
  local parts, start = {}, 1
  while true do
    local stop = text:find(separator, start, true)
    parts[#parts + 1] = trim(text:sub(start, stop and stop - 1))
    if not stop then return parts end
    start = stop + #separator
  end
end

local UNITS = { ms = 1, s = 1000, m = 60000, kb = 1024, mb = 1048576 }
local function scalar(text)
  if text == "true" or text == "false" then return text == "true" end
  local amount, unit = text:match("^(%d+)(%a+)$")
  if UNITS[unit] then return amount * UNITS[unit] end
  return tonumber(text) or text:match('^"(.*)"$') or text
end

local function assign(root, path, value)
  local names = split(path, ".")
  for i = 1, #names - 1 do
    root[names[i]] = root[names[i]] or {}
    root = root[names[i]]
  end
  root[names[#names]] = value
end

local function parse_ini(text)
  local root, section = {}, ""
  for line in text:gmatch("[^\n]+") do
    line = trim(line:gsub("#.*", ""))
    local name = line:match("^%[(.+)%]$")
    if name then
      section = name .. "."
    elseif line ~= "" then
      local key, value = line:match("^([%w_]+)%s*=%s*(.*)$")
      assign(root, section .. key, value:find(",", 1, true) and split(value, ",") or scalar(value))
    end
  end
  return root
end

local function parse_query(text)
  local root = {}
  for _, pair in ipairs(split(text, "&")) do
    local key, value = pair:match("^(.-)=(.*)$")
    assign(root, key, scalar(value))
  end
  return root
end

local Reader = {}
Reader.__index = Reader
local LITERALS, UNESCAPED = { ["true"] = true, ["false"] = false }, { n = "\n", t = "\t" }

function Reader:fail(what) error(("%s at byte %d"):format(what, self.position), 0) end

function Reader:peek()
  self.position = self.text:find("%S", self.position) or #self.text + 1
  return self.text:sub(self.position, self.position)
end

function Reader:accept(character)
  if self:peek() ~= character then return false end
  self.position = self.position + 1
  return true
end

function Reader:expect(character)
  if not self:accept(character) then self:fail("expected " .. character) end
end

function Reader:string()
  self:expect('"')
  local result = ""
  while true do
    local stop = self.text:find('["\\]', self.position) or self:fail("unfinished string")
    result = result .. self.text:sub(self.position, stop - 1)
    self.position = stop + 1
    if self.text:byte(stop) == 34 then return result end
    local escaped = self.text:sub(stop + 1, stop + 1)
    result, self.position = result .. (UNESCAPED[escaped] or escaped), stop + 2
  end
end

function Reader:value()
  if self:peek() == '"' then return self:string() end
  local closer = self:accept("{") and "}" or self:accept("[") and "]"
  if closer then
    local result = {}
    if self:accept(closer) then return result end
    repeat
      local key = #result + 1
      if closer == "}" then
        key = self:string()
        self:expect(":")
      end
      result[key] = self:value()
    until not self:accept(",")
    self:expect(closer)
    return result
  end
  local word = self.text:match("^[%w.+-]+", self.position) or self:fail("expected a value")
  self.position = self.position + #word
  if LITERALS[word] ~= nil then return LITERALS[word] end
  return tonumber(word) or self:fail("bad number")
end

local function parse_json(text) return setmetatable({ text = text, position = 1 }, Reader):value() end

local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do keys[#keys + 1] = key end
  table.sort(keys)
  return keys
end

local ESCAPED = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\t"] = "\\t" }
local function encode(value)
  if type(value) == "string" then return '"' .. value:gsub('[%c"\\]', ESCAPED) .. '"' end
  if type(value) ~= "table" then return tostring(value) end
  local parts = {}
  if value[1] ~= nil then
    for i, item in ipairs(value) do parts[i] = encode(item) end
    return "[" .. table.concat(parts, ", ") .. "]"
  end
  for i, key in ipairs(sorted_keys(value)) do parts[i] = encode(key) .. ": " .. encode(value[key]) end
  return "{" .. table.concat(parts, ", ") .. "}"
end

local function merge(base, override, ...)
  if not override then return base end
  for key, value in pairs(override) do
    local both_maps = type(value) == "table" and not value[1] and type(base[key]) == "table"
    base[key] = both_maps and merge(base[key], value) or value
  end
  return merge(base, ...)
end

local function validate(value, rule, path, problems)
  if type(value) ~= rule.type then
    table.insert(problems, ("%s: expected %s, got %s"):format(path, rule.type, type(value)))
  elseif rule.maximum and value > rule.maximum then
    table.insert(problems, path .. " is above " .. rule.maximum)
  elseif rule.pattern and not value:find(rule.pattern) then
    table.insert(problems, path .. " is malformed")
  elseif rule.fields then
    for name, field in pairs(rule.fields) do validate(value[name], field, path .. "." .. name, problems) end
  elseif rule.items then
    for i, item in ipairs(value) do validate(item, rule.items, path .. "[" .. i .. "]", problems) end
  end
  return problems
end

local HOST, PORT = { type = "string", pattern = "^[%l.]+$" }, { type = "number", maximum = 65535 }
local SCHEMA = { type = "table", fields = {
  server = { type = "table", fields = { host = HOST, port = PORT, timeout = { type = "number", maximum = 55000 } } },
  log = { type = "table", fields = { level = { type = "string" }, sample = { type = "number", maximum = 1 } } },
  upstreams = { type = "table", items = { type = "table", fields = { host = HOST, port = PORT } } },
} }

local INI = [[
# %s
[server]
host = %s.example.org
port = %d
timeout = %ds   # per request
[server.tls]
enabled = true
protocols = h2, http/1.1
[log]
level = "info"
sample = 0.%d
buffer = 64kb
]]

local function sample_tenant()
  local upstreams = {}
  for i = 1, random(5) do
    upstreams[i] = { host = phrase(1) .. ".internal", port = random(67000), weight = random(8) / 4, backup = i > 3 }
  end
  local json = encode({ upstreams = upstreams, server = { banner = 'The "' .. phrase(3) .. '"\n' } })
  return {
    ini = INI:format(phrase(4), phrase(1), 8000 + random(999), random(60), random(99)),
    json = random(25) == 1 and json:sub(1, random(#json - 1)) or json,
    query = ("log.level=%s&server.tls.enabled=false&cache.ttl=%dm"):format(pick({ "debug", "warn", "3" }), random(9)),
  }
end

local function resolve(tenant)
  local config = merge(parse_ini(tenant.ini), parse_json(tenant.json), parse_query(tenant.query))
  local problems = validate(config, SCHEMA, "config", {})
  table.sort(problems)
  return encode(#problems == 0 and config or { errors = problems })
end

local tenants = {}
for i = 1, 300 do tenants[i] = sample_tenant() end
for _ = 1, 6000 do workload.add_text(select(2, pcall(resolve, pick(tenants)))) end
workload.finish("config")
