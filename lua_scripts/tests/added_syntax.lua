-- Additions to 5.1's syntax: goto, escapes and the byte order mark.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises, run = check.case, check.equal, check.values, check.raises, check.run

case("goto continues, breaks out and loops", function()
  local log = ""
  for i = 1, 3 do
    for j = 1, 3 do
      if j == 2 then goto continue end
      if i == 3 then goto out end
      local pair = i .. j
      log = log .. pair .. " "
      ::continue::
    end
  end
  ::out::
  equal(log, "11 13 21 23 ")
end)

case("goto closes the upvalues that it leaves", function()
  local made, n = {}, 0
  ::again::
  local own = n
  made[#made + 1] = function() return own end
  n = n + 1
  if n < 3 then goto again end
  do
    local inner = "inner"
    made[4] = function() return inner end
    goto after
  end
  ::after::
  local reused = "other"
  values(made[1](), made[2](), made[3](), made[4]())(0, 1, 2, "inner")
end)

case("bad jumps are refused, naming the label or local", function()
  raises("nowhere", run, "goto nowhere")
  raises("inside", run, "goto inside do ::inside:: end")
  raises("outer", run, "::outer:: local function f() goto outer end")
  raises("twice", run, "::twice:: ::twice::")
  raises("jumps into the scope of local 'x'", run, "goto skip local x ::skip:: print(x)")
  raises("jumps into the scope of local 'x'", run, "repeat goto skip local x ::skip:: until x")
end)

case("goto is still a name", function()
  values(run("local goto = { goto = 1 } goto.goto = goto.goto + 1 goto = goto.goto return goto"))(2)
  values(run("local function goto(x) return x end goto(1) goto 'a' return goto(3)"))(3)
end)

case("escapes", function()
  values(run([[return "\x41\xfF", "a\z  ]] .. "\n\t" .. [[ b"]]))("A\255", "ab")
  values(run([[return "\u{41}\u{e9}\u{20AC}\u{1F319}"]]))("A\195\169\226\130\172\240\159\140\153")
  raises("code:3: here", run, "local s = 'a\\z\n\n' error('here')")
end)

case("a byte order mark is skipped", function() equal(run("\239\187\191return 1"), 1) end)

check.done()
