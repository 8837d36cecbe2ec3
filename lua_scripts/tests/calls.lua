-- Arguments, results, varargs and tail calls.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

local function three() return 1, 2, 3 end
local function none() end
local function pass(...) return ... end

case("only the last call in a list expands", function()
  values(three(), three())(1, 1, 2, 3)
  values((three()))(1)
  values(none(), none())(nil)
  values((none()))(nil)
  values(#{ three(), three() }, #{ three(), x = 1 })(4, 1)
end)

case("missing values are nil and extra ones are still evaluated", function()
  local count = 0
  local function tick() count = count + 1 end
  local a, b, c, d = three()
  local e = 1, tick(), tick()
  values(a, d, e, count)(1, nil, 1, 2)
  values((function(x, y) return y, x end)(1))(nil, 1)
end)

case("varargs keep nils", function()
  values(pass(nil, 2, nil))(nil, 2, nil)
  values(select("#"), select("#", nil, nil))(0, 2)
  values(select(2, "a", "b", "c"))("b", "c")
  values(select(-1, "a", "b"))("b")
  raises("index out of range", select, 0)
  values((function(a, ...) local b, c = ... return a, b, c, ... end)(1, 2))(1, 2, nil, 2)
end)

case("hundreds of values", function()
  local list = {}
  for i = 1, 700 do list[i] = i end
  local copy = { pass(pass(unpack(list))) }
  values(#copy, copy[700])(700, 700)
end)

case("a function that does not use ... gets arg", function()
  values((function(_, ...) return arg.n, arg[1], arg[2] end)(1, 2, nil))(2, 2, nil)
  values((function(...) return arg, ... end)(1))(nil, 1)
end)

case("tail calls take no stack", function()
  local odd
  local function even(n) if n == 0 then return true end return odd(n - 1) end
  function odd(n) if n == 0 then return false end return even(n - 1) end
  equal(even(30001), false)
  local callable = setmetatable({}, { __call = function(self, n, ...) if n == 0 then return ... end return self(n - 1, n) end })
  values(callable(100))(1)
end)

case("call syntax", function()
  local object = { inner = { name = "inner" } }
  function object.inner:greet(word) return word .. " " .. self.name end
  values(object.inner:greet "hi", pass [[x]], #pass { 1, 2 })("hi inner", "x", 2)
  local count = 0
  local function get() count = count + 1 return object.inner end
  values(get():greet("a"), count)("a inner", 1)
end)

case("assignment evaluates everything first", function()
  local i, t = 1, {}
  i, t[i] = i + 1, 20
  t[i], i = 30, i + 1
  values(i, t[1], t[2])(3, 20, 30)
  local old = t
  t.x, t = 1, {}
  values(old.x, t.x)(1, nil)
end)

check.done()
