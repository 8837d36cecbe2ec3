-- find, match, gmatch and gsub.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

case("find", function()
  values(("a.b"):find(".", 1, true))(2, 2)
  values(("hello"):find("l+"))(3, 4)
  values(("hello"):find("(h)(x?)"))(1, 1, "h", "")
  values(("hello"):find("l", -2))(4, 4)
  values(("hello"):find("", 10))(6, 5)
  values(("hello"):find("^e"), ("hello"):find("^e", 2))(nil, 2, 2)
end)

case("match", function()
  values(("  key = a b "):match("^%s*(%w+)%s*=%s*(.-)%s*$"))("key", "a b")
  values(("abc"):match("()((b)c)()"))(2, "bc", "b", 4)
  values(("<a><b>"):match("<.*>"), ("<a><b>"):match("<.->"), ("f(a(b))c)"):match("%b()"))("<a><b>", "<a>", "(a(b))")
  values(([[x'a"b'y]]):match("(['\"])(.-)%1"))("'", 'a"b')
  values(("a]-^"):match("[]^-]+"), ("a$b^"):match("$b^"), ("a\0b"):match("%z."), ("x9F"):match("[^%l][A-F]"))("]-^", "$b^", "\0b", "9F")
  equal(("THE (quick) fox"):match("%f[%l]%a+"), "quick")
end)

case("gmatch", function()
  local found = {}
  for key, value in ("a=1, bc=23"):gmatch("(%a+)=(%d+)") do found[#found + 1] = value .. key end
  for field in ("a,,b"):gmatch("[^,]*") do found[#found + 1] = "<" .. field .. ">" end
  equal(table.concat(found), "1a23bc<a><><><b><>")
  equal(string.gfind("^a", "^a")(), "^a")
end)

case("gsub", function()
  values(("one two"):gsub("(%a+) (%a+)", "%2 %1 %0 %%"))("two one one two %", 1)
  values(("abc"):gsub("", "-"))("-a-b-c-", 4)
  values(("aaa"):gsub("a", "b", 2))("bba", 2)
  values(("aaa"):gsub("^a", 1))("1aa", 1)
  values(("abc"):gsub(".", { a = 1, b = false }))("1bc", 3)
  values(("a b"):gsub("%a", function(c) return c == "a" and c:gsub(".", "%0%0") or nil end))("aa b", 2)
  raises("invalid replacement value (a table)", string.gsub, "a", ".", { a = {} })
  raises("invalid capture index", string.gsub, "a", ".", "%2")
end)

case("a malformed tail raises only when reached", function()
  equal(("b"):match("a["), nil)
  raises("malformed pattern (missing ']')", string.match, "a", "a[")
  raises("malformed pattern (ends with '%')", string.match, "a", "a%")
  raises("unfinished capture", string.match, "a", "(a")
  raises("invalid pattern capture", string.match, "a", "a)")
end)

check.done()
