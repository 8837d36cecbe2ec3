-- A web framework's request path: parse the head, run middleware, match a route, write the reply.
local workload = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/workload.lua")
local random, pick = workload.random, workload.pick

local REASONS = {
  [200] = "OK", [201] = "Created", [204] = "No Content", [301] = "Moved Permanently", [304] = "Not Modified",
  [400] = "Bad Request", [401] = "Unauthorized", [404] = "Not Found", [405] = "Method Not Allowed",
}

local function unescape(text)
  return (text:gsub("+", " "):gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
end

local Request = {}
Request.__index = Request

function Request.parse(raw)
  local method, target, rest = raw:match("^(%u+) (%S+) HTTP/1%.%d\r\n()")
  if not method then return nil, "malformed request line" end
  local headers = {}
  for name, value in raw:sub(rest):gmatch("([%w-]+):%s*([^\r]*)\r\n") do headers[name:lower()] = value end
  local path, query = target, nil
  local mark = target:find("?", 1, true)
  if mark then path, query = target:sub(1, mark - 1), target:sub(mark + 1) end
  return setmetatable({ method = method, path = path, query = query, headers = headers, params = {} }, Request)
end

function Request:argument(name, default)
  if not self.arguments then
    self.arguments = {}
    for key, value in (self.query or ""):gmatch("([^&=]+)=([^&]*)") do self.arguments[key] = unescape(value) end
  end
  return self.arguments[name] or default
end

local Response = {}
Response.__index = Response

function Response.new(status, body)
  return setmetatable({ status = status, body = body or "", names = {}, headers = {} }, Response)
end

function Response:set(name, value)
  if self.headers[name] == nil then table.insert(self.names, name) end
  self.headers[name] = value
  return self
end

function Response:serialize()
  local lines = { ("HTTP/1.1 %d %s"):format(self.status, REASONS[self.status]) }
  self:set("Content-Length", #self.body)
  for _, name in ipairs(self.names) do lines[#lines + 1] = name .. ": " .. self.headers[name] end
  return table.concat(lines, "\r\n") .. "\r\n\r\n" .. self.body
end

local Router = {}
Router.__index = Router

local function new_node() return { children = {}, handlers = {} } end

function Router.new() return setmetatable({ root = new_node(), middleware = {} }, Router) end

function Router:route(method, path, handler)
  local node = self.root
  for segment in path:gmatch("[^/]+") do
    local sigil = segment:sub(1, 1)
    if sigil == ":" or sigil == "*" then
      node.dynamic = node.dynamic or new_node()
      node = node.dynamic
      node.name, node.takes_rest = segment:sub(2), sigil == "*"
    else
      node.children[segment] = node.children[segment] or new_node()
      node = node.children[segment]
    end
  end
  node.handlers[method] = handler
end

function Router:match(request)
  local node = self.root
  for start, segment in request.path:gmatch("()([^/]+)") do
    node = node.children[segment] or node.dynamic
    if not node then return nil end
    if node.takes_rest then
      request.params[node.name] = request.path:sub(start)
      break
    elseif node.name then
      request.params[node.name] = segment
    end
  end
  return node
end

function Router:use(middleware) table.insert(self.middleware, middleware) end

function Router:build()
  local function application(request)
    local node = self:match(request)
    if not node or not next(node.handlers) then return Response.new(404, "no route for " .. request.path) end
    local handler = node.handlers[request.method]
    if not handler then return Response.new(405) end
    return handler(request, request.params)
  end
  for i = #self.middleware, 1, -1 do
    local middleware, inner = self.middleware[i], application
    application = function(request) return middleware(request, inner) end
  end
  return application
end

local router, served, tokens = Router.new(), {}, {}
for i = 1, 50 do tokens["token-" .. i] = { id = i, name = pick(workload.words) } end

router:use(function(request, inner)
  local ok, response = pcall(inner, request)
  if not ok then response = Response.new(response.status, response.message) end
  served[response.status] = (served[response.status] or 0) + 1
  return response:set("Server", "gateway")
end)
router:use(function(request, inner)
  if #request.path > 1 and request.path:sub(-1) == "/" then
    return Response.new(301):set("Location", request.path:sub(1, -2))
  end
  return inner(request)
end)
router:use(function(request, inner)
  request.user = tokens[(request.headers.authorization or ""):match("^Bearer (.+)$") or ""]
  if request.method ~= "GET" and not request.user then return Response.new(401):set("WWW-Authenticate", "Bearer") end
  return inner(request)
end)
router:use(function(request, inner)
  local response, origin = inner(request), request.headers.origin
  if origin and origin:find("%.example%.org$") then response:set("Access-Control-Allow-Origin", origin) end
  return response
end)

local function number(text, what)
  return tonumber(text) or error({ status = 400, message = what .. " must be a number" })
end

local RESOURCES = { "users", "orders", "products", "invoices", "teams", "reports" }
for _, resource in ipairs(RESOURCES) do
  local base = "/api/v1/" .. resource
  router:route("GET", base, function(request)
    local page, items = number(request:argument("page", 1), "page"), {}
    for i = 1, 5 do items[i] = (page - 1) * 5 + i end
    local body = ('{"q":%q,"ids":[%s]}'):format(request:argument("q", ""), table.concat(items, ","))
    return Response.new(200, body):set("Content-Type", "application/json")
  end)
  router:route("POST", base, function(request)
    return Response.new(201):set("Location", base .. "/" .. request.user.id)
  end)
  router:route("GET", base .. "/:id", function(_, params)
    local body = ('{"type":"%s","id":%d}'):format(resource, number(params.id, "id"))
    return Response.new(200, body):set("Content-Type", "application/json")
  end)
  router:route("DELETE", base .. "/:id", function() return Response.new(204) end)
  router:route("GET", base .. "/:id/notes/:note", function(_, params)
    return Response.new(200, "note " .. params.note .. " of " .. params.id)
  end)
end
local TYPES = { css = "text/css", js = "text/javascript", png = "image/png" }
router:route("GET", "/static/*file", function(request, params)
  local tag = '"' .. #params.file .. '"'
  if request.headers["if-none-match"] == tag then return Response.new(304) end
  return Response.new(200, params.file):set("ETag", tag):set("Content-Type", TYPES[params.file:match("%.(%w+)$")])
end)

local function sample_request()
  local base, word = "/api/v1/" .. pick(RESOURCES), pick(workload.words)
  local line = pick({
    "GET " .. base .. "?page=" .. random(40) .. "&q=" .. word .. "+%26+more", "GET " .. base .. "/" .. random(9999),
    "GET " .. base .. "/" .. random(99) .. pick({ "", "", "", "/", "x" }), "POST " .. base,
    "GET " .. base .. "/" .. random(500) .. "/notes/" .. word, pick({ "DELETE ", "PUT " }) .. base .. "/7",
    "GET /static/site/" .. word .. pick({ ".css", ".js", ".png" }), "GET " .. base, "GET /" .. word,
  })
  return line .. " HTTP/1.1\r\nHost: api.example.org\r\nAccept: */*\r\nUser-Agent: client/" .. random(9) .. ".0\r\n"
    .. "Authorization: Bearer token-" .. random(60) .. "\r\n"
    .. pick({ "", "Origin: https://" .. word .. ".example.org\r\n", 'If-None-Match: "14"\r\n' }) .. "\r\n"
end

local traffic, application = {}, router:build()
for i = 1, 2000 do traffic[i] = sample_request() end
for _ = 1, 56000 do workload.add_text(application(assert(Request.parse(pick(traffic)))):serialize()) end
for status = 200, 405 do workload.add_number(served[status] or 0) end
workload.finish("router")
