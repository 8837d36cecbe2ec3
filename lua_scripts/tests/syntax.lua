-- Tokens, and the text of syntax errors.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, values, raises, run = check.case, check.values, check.raises, check.run

local function refused(source, want) values(loadstring(source, "=code"))(nil, want) end

case("strings", function()
  values(("\a\b\f\n\r\t\v\\\"\'"):byte(1, -1))(7, 8, 12, 10, 13, 9, 11, 92, 34, 39)
  values("\65\0661", #"\0", run("return 'a\\\nb', '\\q'"))("AB1", 1, "a\nb", "q")
  values(run("return [[\nx]], [==[]]]=]]==], [[a\r\nb\n\rc\rd]]"))("x", "]]]=]", "a\nb\nc\nd")
end)

case("numbers and comments", function()
  values(run("return 3., .5, 1e2, 1E-2, 0xfF, 0X10"))(3, 0.5, 100, 0.01, 255, 16)
  values(run("return 1 --[==[ ]] \n ]==] , 2 --[ not long\n, 3 --"))(1, 2, 3)
end)

case("every line ending counts once", function()
  for _, ending in ipairs({ "\n", "\r", "\r\n", "\n\r" }) do
    raises("code:4: here", run, (("--\n--[[\n]]\nerror('here')"):gsub("\n", ending)))
  end
end)

case("messages", function()
  refused("x = = 1", "code:1: unexpected symbol near '='")
  refused("x", "code:1: '=' expected near '<eof>'")
  refused("if x then\n\n", "code:3: 'end' expected (to close 'if' at line 1) near '<eof>'")
  refused("x = 'abc\n'", "code:1: unfinished string near ''abc'")
  refused("x = [[abc", "code:1: unfinished long string near '<eof>'")
  refused("x = 1e+", "code:1: malformed number near '1e+'")
  refused("x = '\\256'", "code:1: escape sequence too large near '''")
  refused("break", "code:1: no loop to break near '<eof>'")
  refused("return 1 x()", "code:1: '<eof>' expected near 'x'")
  refused("function f() return ... end", "code:1: cannot use '...' outside a vararg function near '...'")
  refused("f\n(1)", "code:2: ambiguous syntax (function call x new statement) near '('")
  refused("for a b", "code:1: '=' or 'in' expected near 'b'")
end)

case("limits", function()
  refused(("local a "):rep(201), "code:1: main function has more than 200 local variables")
  refused("x = " .. ("("):rep(300), "code:1: chunk has too many syntax levels")
end)

case("more constants than a byte can number", function()
  local fields = {}
  for i = 1, 300 do fields[i] = ("k%d = %d.5, %d"):format(i, i, i) end
  values(run("local t = {" .. table.concat(fields, ",") .. "} return #t, t.k300 + 0.25, t.k299 == 299.5"))(300, 300.75, true)
end)

check.done()
