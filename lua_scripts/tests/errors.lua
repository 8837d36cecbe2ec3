-- Raising and catching errors, and the text of the runtime's own.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, values, raises, run = check.case, check.values, check.raises, check.run

local function message(source, want) values(pcall(run, source))(false, want) end

case("levels and values", function()
  message("error('a')", "code:1: a")
  message("local function f() error('a', 2) end\nf()", "code:2: a")
  message("error('a', 0)", "a")
  message("error()", nil)
  message("error(true)", true)
  message("assert(false)", "code:1: assertion failed!")
  message("assert(nil, '100%d')", "code:1: 100%d")
  values(assert(1, nil, 3))(1, nil, 3)
end)

case("messages name the variable", function()
  message("local a; a.b = 1", "code:1: attempt to index local 'a' (a nil value)")
  message("missing()", "code:1: attempt to call global 'missing' (a nil value)")
  message("local t = {}\n\nt.a.b = 1", "code:3: attempt to index field 'a' (a nil value)")
  message("local t = {} t:go()", "code:1: attempt to call method 'go' (a nil value)")
  message("local u = {}; (function() return 1 + u end)()", "code:1: attempt to perform arithmetic on upvalue 'u' (a table value)")
  message("local b = true return 'a' .. b .. 'c'", "code:1: attempt to concatenate local 'b' (a boolean value)")
  message("return #missing", "code:1: attempt to get length of global 'missing' (a nil value)")
  message("return (a or b).c", "code:1: attempt to index a nil value")
  message("return 1 < '2'", "code:1: attempt to compare number with string")
  message("local t = {} t[nil] = 1", "code:1: table index is nil")
  message("local t = {} t[0/0] = 1", "code:1: table index is NaN")
end)

case("bad arguments", function()
  message("string.rep()", "code:1: bad argument #1 to 'rep' (string expected, got no value)")
  message("('x'):rep({})", "code:1: bad argument #1 to 'rep' (number expected, got table)")
  message("local f = math.floor f('x')", "code:1: bad argument #1 to 'f' (number expected, got string)")
  message("local t = { rep = string.rep } t:rep(1)", "code:1: calling 'rep' on bad self (string expected, got table)")
end)

case("a handler runs where the error happened", function()
  local function fail() local depth = "inner" error({}) end
  values(xpcall(fail, function() return select(2, debug.getlocal(3, 1)), "dropped" end))(false, "inner")
  values(xpcall(function() return pcall(error, "caught") end, error))(true, false, "caught")
  values(xpcall(function() return 1, 2 end, error))(true, 1, 2)
  values(xpcall(error, error))(false, "error in error handling")
end)

-- Marking and moving the whole stack at every level would take minutes.
if not (os.getenv("PERILUNE_GC") or ""):find("stress") then
  case("the state works after a stack overflow", function()
    local function forever() return 1 + forever() end
    raises("stack overflow", forever)
    raises("stack overflow", forever)
    values(pcall(pcall, error, "x"))(true, false, "x")
  end)
end

check.done()
