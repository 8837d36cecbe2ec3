-- Expands templates into a program. See README.md for the notation.
--
-- Programs end because loops have constant bounds and every function has a cost: its body may call
-- only functions that cost less. A frame is one function's budget. A context is a lexical block:
-- what it allows, how often it runs (weight) and its variables, inherited through __index.
local random, templates = require("random"), require("templates")

local OBJECT_COST = 4 -- above the cost that the templates give to methods
local lines, serial

local function nested(context, fields)
  fields.__index, fields.variables = context, {}
  fields.outer = context
  return setmetatable(fields, fields)
end

local function affordable(context, cost) return context.frame.spent + context.weight * cost <= context.frame.budget end

local function spend(context, cost) context.frame.spent = context.frame.spent + context.weight * cost end

-- Usable variables, with the inner ones more likely. `overdraw` allows any call that cannot recur.
local function find_variable(context, kind, assigns, overdraw)
  local found, scope = nil, context
  while scope do
    for _, variable in ipairs(scope.variables[kind] or {}) do
      local usable
      if assigns then
        usable = variable.mutable and (context.effects or variable.frame == context.frame)
      elseif overdraw then
        usable = variable.cost <= context.frame.budget
      else
        usable = variable.cost == 0 or affordable(context, variable.cost)
      end
      if usable and (not found or random.one_in(3)) then found = variable end
    end
    scope = scope.outer
  end
  return found
end

local function satisfied(context, template)
  for _, need in ipairs(template.needs) do
    if not find_variable(context, need.kind, need.assigns) then return false end
  end
  return true
end

local function choose(alternatives)
  local list = {}
  for alternative in (alternatives .. "|"):gmatch("([^|]*)|") do list[#list + 1] = alternative end
  return random.pick(list)
end

local expression

-- `names` holds what is bound for the length of one template.
local function substitute(context, text, names, depth)
  return (text:gsub("([$@!])(%l+)(%d?)", function(sigil, kind, tag)
    if sigil == "$" then return expression(context, kind, depth) end
    local key = sigil .. kind .. tag
    local variable = tag ~= "" and names[key] or find_variable(context, kind, sigil == "!")
      or find_variable(context, kind, false, true)
    if sigil == "@" then spend(context, variable.cost) else names.assigned = variable end
    names[key] = variable
    return variable.name
  end))
end

function expression(context, kind, depth)
  depth = depth or random.integer(0, context.complexity)
  local groups, template = templates.expressions[kind]
  repeat
    template = random.pick(groups[depth > 0 and not random.one_in(5) and 2 or 1])
  until (context.varargs or not template.varargs) and satisfied(context, template)
  local code = substitute(context, template.text:gsub("`(.-)`", choose), {}, depth - 1)
  -- Lua 5.1 keeps one constant for both 0 and -0, so no constant expression may fold to zero.
  if (kind == "int" or kind == "num" or kind == "small") and code:find("^[-+*/%%^()%x x.]+$") and code ~= "0" then
    local constant = loadstring("return " .. code)
    if constant and select(2, pcall(constant)) == 0 then return random.pick({ "0", "NEGATIVE_ZERO" }) end
  end
  return code
end

-- The context of the lines under a header that is marked `--: kind amount`.
local function enter(context, header, kind, amount)
  local inner = nested(context, { indent = context.indent .. "  " })
  if kind == "loop" or kind == "hot" then
    -- A break would keep most hot loops cold.
    inner.weight, inner.in_loop = context.weight * amount, kind == "loop" or random.one_in(4)
  elseif kind == "repeated" then
    inner.weight = context.weight * amount
  elseif kind == "seldom" then
    inner.weight = math.ceil(context.weight / 10)
  elseif kind then
    inner.varargs, inner.in_loop = header:find("%.%.%.%)") ~= nil, false
    inner.returns = kind ~= "generator"
    inner.yields = kind == "coroutine" or kind == "generator" or kind == "nested" or kind == "shielded"
    if kind == "pure" or kind == "action" then
      inner.frame, inner.weight = { budget = amount - 1, spent = 0 }, 1
      inner.effects, inner.raises = kind == "action", false
    else
      inner.weight = context.weight * amount
      if kind == "protected" or kind == "coroutine" or kind == "shielded" then inner.raises = true end
    end
  end
  return inner
end

local function declare(context, variable)
  variable.frame = context.frame
  context.variables[variable.kind] = context.variables[variable.kind] or {}
  table.insert(context.variables[variable.kind], variable)
end

local directives = {}

local function expand(context, nodes, names)
  for _, node in ipairs(nodes) do
    if directives[node.text] then
      directives[node.text](context)
    else
      local declared = {}
      local text = node.text:gsub("`(.-)`", choose):gsub("%?(%l+)(=?>?)(%l*)(!?)", function(name, arrow, kind, mutable)
        if not names[name] then
          serial = serial + 1
          names[name] = "v" .. serial
        end
        declared[#declared + 1] = arrow ~= "" and {
          name = names[name], kind = kind, mutable = mutable == "!", after = arrow == "=>",
          cost = kind == "object" and OBJECT_COST or 0,
        } or nil
        return names[name]
      end)
      text = substitute(context, text, names)
      if text ~= "" then lines[#lines + 1] = context.indent .. text end

      local kind, amount = (node.context or ""):gsub("`(.-)`", choose):match("(%l+) ?(.*)")
      amount = amount == "same" and names.assigned.cost or tonumber(amount)
      local inner = #node.children > 0 and enter(context, text, kind, amount) or context
      for _, variable in ipairs(declared) do
        if not variable.after then declare(inner, variable) end
      end
      expand(inner, node.children, names)
      for _, variable in ipairs(declared) do
        if variable.after then
          variable.cost = amount
          declare(context, variable)
        end
      end
    end
  end
end

local function allowed(context, template)
  return (context.effects or not template.effect) and (context.in_loop or not template.loop)
    and (context.returns or not template.returns) and (context.raises or not template.raises)
    and (context.yields or not template.yields) and (context.weight <= 16 or not template.rare)
    and (context.additions or not template.addition)
    and (not template.nests or #context.indent < 8 and #lines < context.length)
    and (not template.cost or affordable(context, template.cost)) and satisfied(context, template)
end

local function statement(context, list)
  local template
  repeat template = random.pick(list) until allowed(context, template)
  spend(context, template.nests and 1 or template.cost or 1)
  expand(context, template.children, {})
end

directives["&"] = function(context)
  for i = 1, random.integer(1, 4) do
    if i == 1 or affordable(context, 1) then statement(context, templates.statements) end
  end
  -- Most of a block's locals should count toward the output; the rest test dead code.
  for _, kind in ipairs(context.effects and { "int", "num", "str", "any" } or {}) do
    local variable = context.variables[kind] and random.pick(context.variables[kind])
    if variable and not random.one_in(3) then
      local update = kind == "int" and "sum = (sum * 31 + %s) %% 1000003" or "sum = fold(sum, %s)"
      lines[#lines + 1] = context.indent .. update:format(variable.name)
    end
  end
end
directives["&change"] = function(context) statement(context, templates.named.change) end
directives["&raise"] = function(context) statement(context, templates.named.raise) end

directives["&program"] = function(context)
  for _ = 1, random.integer(6, context.hot and 10 or 22) do statement(context, templates.statements) end
  for _ = 1, context.hot and random.integer(1, 3) or 0 do
    context.frame.budget, context.length = context.frame.spent + 8000, #lines + 30
    statement(context, templates.named.hot)
    lines[#lines + 1] = "emit(sum)"
  end
  for _, kind in ipairs({ "int", "num", "str", "any", "record", "list" }) do
    local list = {}
    for i, variable in ipairs(context.variables[kind]) do list[i] = variable.name end
    lines[#lines + 1] = "emit(" .. table.concat(list, ", ") .. ")"
  end
end

return function(hot, additions)
  lines, serial = {}, 0
  local context = {
    frame = { budget = 1200, spent = 0 }, weight = 1, indent = "", variables = {}, effects = true, varargs = true,
    complexity = random.integer(1, 3), length = hot and 60 or 120, hot = hot, additions = additions,
  }
  expand(context, templates.named.program[1].children, {})
  return table.concat(lines, "\n")
end
