-- Reads the templates. See README.md for their notation.
local templates = { expressions = {}, statements = {}, named = { hot = {}, program = {}, change = {}, raise = {} } }

-- The variables that a template cannot do without.
local function needs_of(text)
  local needs = {}
  for sigil, kind in text:gmatch("([@!])(%l+)") do needs[#needs + 1] = { kind = kind, assigns = sigil == "!" } end
  return needs
end

for kind, groups in pairs(require("expressions")) do
  templates.expressions[kind] = {}
  for group, texts in ipairs(groups) do
    local list = {}
    for i, text in ipairs(texts) do
      list[i] = { text = text, needs = needs_of(text), varargs = text:find("...", 1, true) ~= nil }
    end
    templates.expressions[kind][group] = list
  end
end

local function begin_template(weight, flags)
  local template = { needs = {}, children = {} }
  for flag, value in flags:gmatch("(%l+)=?(%w*)") do template[flag] = tonumber(value) or value end
  for _ = 1, weight do
    table.insert(templates.statements, template)
    if template.change then table.insert(templates.named.change, template) end
    if template.raises then table.insert(templates.named.raise, template) end
  end
  if template.name then table.insert(templates.named[template.name], template) end
  return template
end

-- A template is a tree of lines; parents[n] takes the lines indented by n - 1 steps.
local parents
for line in io.lines(arg[0]:match("^(.-)[^/]*$") .. "statements.txt") do
  local weight, flags = line:match("^== (%d+)(.*)")
  if weight then
    parents = { begin_template(tonumber(weight), flags) }
  elseif line == "" then
    parents = nil
  elseif parents then
    local indent, text = line:match("^( *)(.*)")
    local code, context = text:match("^(.-) %-%-: (.*)")
    local node, level = { text = code or text, context = context, children = {} }, #indent / 2 + 1
    table.insert(parents[level].children, node)
    parents[level + 1] = node
    for _, need in ipairs(needs_of(text)) do table.insert(parents[1].needs, need) end
  end
end

return templates
