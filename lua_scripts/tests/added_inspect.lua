-- perilune.inspect gives the front end's views as tables.
local inspect = require "perilune.inspect"
assert(rawget(_G, "perilune") == nil)

local source, texts = "local s = 'caf\233' -- note\r\nreturn s .. 'open", {}
local tokens = inspect.tokens(source).tokens
for index, token in ipairs(tokens) do texts[index] = token.text end
assert(table.concat(texts) == source)
local last = tokens[#tokens]
assert(last.kind == "error" and last.message == "unfinished string" and last.line == 2 and last.column == 13)

for _, view in ipairs { "ast", "bytecode", "scopes" } do
  local report, message = inspect[view](source, "@broken.lua")
  assert(report == nil and message == select(2, loadstring(source, "@broken.lua")))
end

local sum = inspect.ast("return 1 + n").tree.body[1].values[1]
assert(sum.kind == "binary" and sum.operator == "+" and sum.left.value == 1 and sum.right.name == "n")
assert(sum.column == 8 and sum.end_column == 13)

local node, depth = inspect.ast("return a" .. (".b"):rep(60)).tree.body[1].values[1], 0
while node.object do node, depth = node.object, depth + 1 end
assert(depth == 60 and node.kind == "global_name")

local inner = inspect.bytecode("local up function t.f() return up, 'k' end").functions[2]
assert(inner.name == "t.f" and inner.upvalues[1].name == "up" and inner.constants[1] == "k")
assert(inner.instructions[1].opcode == "GetUpvalue")

local write = inspect.scopes("function f()\n  m = 1\nend").shared_writes[1]
assert(write.kind == "global" and write.target == "m" and write.line == 2 and write["function"].name == "f")

-- Every global of a fresh state is known to be standard.
for name in pairs(_G) do
  assert(inspect.scopes("return " .. name).globals[1].standard, name)
end

assert(inspect.pattern("id=%d+"):find('prefix "id="', 1, true))
print("ok")
