-- A template engine with filters, loops and partials, rendering the pages of a shop.
local workload = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/workload.lua")
local random, pick, phrase = workload.random, workload.pick, workload.phrase

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }
local function escape(value) return (tostring(value):gsub("[&<>\"']", ENTITIES)) end

local filters = { upper = string.upper }
function filters.title(text)
  return (text:gsub("(%a)(%w*)", function(first, rest) return first:upper() .. rest end))
end
function filters.slug(text) return (text:lower():gsub("%W+", "-")) end
function filters.money(cents) return ("$%d.%02d"):format(math.floor(cents / 100), cents % 100) end
function filters.length(list) return #list end
function filters.join(list, separator) return table.concat(list, separator .. " ") end
function filters.default(value, fallback) return value == nil and fallback or value end
function filters.truncate(text, limit)
  limit = tonumber(limit)
  return #text <= limit and text or text:sub(1, limit - 3) .. "..."
end

local function tokenize(source)
  local tokens, position = {}, 1
  while true do
    local start, stop, kind, body = source:find("{([{%%])%s*(.-)%s*[}%%]}", position)
    if not start then break end
    if start > position then tokens[#tokens + 1] = { kind = "text", body = source:sub(position, start - 1) } end
    if kind == "{" then
      tokens[#tokens + 1] = { kind = "output", body = body }
    else
      local word, rest = body:match("^(%a+)%s*(.*)$")
      tokens[#tokens + 1] = { kind = word, body = rest }
    end
    position = stop + 1
  end
  tokens[#tokens + 1] = { kind = "text", body = source:sub(position) }
  return tokens
end

-- "a.b | f:x | g" becomes a function of the context.
local function compile_expression(text)
  local path = {}
  for name in text:match("^[%w_.]+"):gmatch("[^.]+") do path[#path + 1] = name end
  local function evaluate(context)
    local value = context
    for i = 1, #path do
      value = value[path[i]]
      if value == nil then return nil end
    end
    return value
  end
  for name, argument in text:gmatch("|%s*(%a+):?(%S*)") do
    local filter, inner = assert(filters[name], name), evaluate
    evaluate = function(context) return filter(inner(context), argument) end
  end
  return evaluate
end

local Engine = {}
Engine.__index = Engine

function Engine.new(sources) return setmetatable({ sources = sources, compiled = {} }, Engine) end

local function render_nodes(nodes, context, out)
  for _, node in ipairs(nodes) do node(context, out) end
end

local function truthy(value)
  if type(value) == "table" then return next(value) ~= nil end
  return value and value ~= "" and value ~= 0
end

local tags = {}

function Engine:compile_block(stream)
  local nodes = {}
  for token in stream do
    if token.kind == "end" or token.kind == "else" then return nodes, token.kind end
    nodes[#nodes + 1] = tags[token.kind](token.body, self, stream)
  end
  return nodes
end

function tags.text(body)
  return function(_, out) out[#out + 1] = body end
end

function tags.output(body)
  local evaluate = compile_expression(body)
  return function(context, out) out[#out + 1] = escape(evaluate(context)) end
end

function tags.include(name, engine)
  return function(context, out) render_nodes(engine:template(name), context, out) end
end

tags["if"] = function(body, engine, stream)
  local condition = compile_expression(body)
  local consequent, closer = engine:compile_block(stream)
  local alternative = closer == "else" and engine:compile_block(stream) or {}
  return function(context, out)
    render_nodes(truthy(condition(context)) and consequent or alternative, context, out)
  end
end

tags["for"] = function(body, engine, stream)
  local name, source = body:match("^(%w+) in (.+)$")
  local list, nodes = compile_expression(source), engine:compile_block(stream)
  return function(context, out)
    local items, scope = list(context), setmetatable({}, { __index = context })
    for index, item in ipairs(items) do
      scope[name] = item
      scope.loop = { index = index, last = index == #items, odd = index % 2 == 1 }
      render_nodes(nodes, scope, out)
    end
  end
end

function Engine:template(name)
  if not self.compiled[name] then
    local tokens, position = tokenize(self.sources[name]), 0
    self.compiled[name] = self:compile_block(function()
      position = position + 1
      return tokens[position]
    end)
  end
  return self.compiled[name]
end

function Engine:render(name, context)
  local out = {}
  render_nodes(self:template(name), context, out)
  return table.concat(out)
end

local engine = Engine.new({
  header = [[<!doctype html><title>{{ title | title }} - {{ site.name }}</title>
<nav>{% for link in site.links %}<a href="/{{ link | slug }}">{{ link }}</a>{% end %}
{% if user %}Hello, {{ user.name | title }}{% else %}<a href="/login">Sign in</a>{% end %}</nav>]],
  card = [[<li class="{% if loop.odd %}odd{% else %}even{% end %}"><a href="/p/{{ product.id }}">
{{ product.name | title }}</a> <b>{{ product.price | money }}</b><p>{{ product.summary | truncate:48 }}</p>
{% if product.stock %}{{ product.stock }} left{% else %}Sold out{% end %} {{ product.badge | default:- }}</li>]],
  listing = [[{% include header %}<h1>{{ products | length }} results</h1>
<ul>{% for product in products %}{% include card %}{% end %}</ul>]],
  detail = [[{% include header %}<h1>{{ product.name | upper }}</h1><p>{{ product.summary }}</p>
<p>{{ product.tags | join:, }}</p>{% for review in product.reviews %}<blockquote>{{ loop.index }}.
{{ review.text }} ({{ review.stars }}/5)</blockquote>{% if loop.last %}<hr>{% end %}{% end %}]],
})

local catalogue = {}
for id = 1, 400 do
  local reviews = {}
  for i = 1, random(6) - 1 do reviews[i] = { text = '"' .. phrase(6) .. '" <3', stars = random(5) } end
  catalogue[id] = {
    id = id, name = phrase(2), price = random(50000), stock = random(8) - 1, reviews = reviews,
    summary = phrase(random(6)) .. " & " .. phrase(3), tags = { phrase(1), phrase(1) },
    badge = random(4) == 1 and "new" or nil,
  }
end

local site = { name = "Moon & Co", links = { "New In", "Best Sellers", "Help" } }
for _ = 1, 9500 do
  local context = { site = site, title = phrase(2), user = random(3) > 1 and { name = phrase(2) } or nil }
  if random(2) == 1 then
    context.products = {}
    for i = 1, 4 + random(10) do context.products[i] = pick(catalogue) end
    workload.add_text(engine:render("listing", context))
  else
    context.product = pick(catalogue)
    workload.add_text(engine:render("detail", context))
  end
end
workload.finish("templates")
