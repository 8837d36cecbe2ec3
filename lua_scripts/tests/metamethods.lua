-- Every metamethod, and when it is and is not consulted.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises, run = check.case, check.equal, check.values, check.raises, check.run

case("arithmetic and concatenation take either operand's handler", function()
  for event, operator in pairs({ add = "+", sub = "-", mul = "*", div = "/", mod = "%", pow = "^", concat = ".." }) do
    local object = setmetatable({}, { ["__" .. event] = function(a, b) return type(a) .. type(b), "dropped" end })
    values(run(("local o = ... return o %s 1, '2' %s o"):format(operator, operator), object))("tablenumber", "stringtable")
  end
  equal(-setmetatable({ 4 }, { __unm = function(a) return a[1] end }), 4)
end)

case("concatenation groups to the right", function()
  local object = setmetatable({}, { __concat = function(a, b) return "[" .. (type(a) == "table" and b or a) .. "]" end })
  values("a" .. "b" .. object .. "c" .. "d", "a" .. "b" .. object)("ab[cd]", "a[b]")
end)

case("__index and __newindex", function()
  local store, log = {}, {}
  local proxy = setmetatable({ own = false }, {
    __index = setmetatable({ near = 1 }, { __index = function(_, key) return key .. "?" end }),
    __newindex = setmetatable(store, { __newindex = function(t, key, value) log[#log + 1] = key rawset(t, key, value) end }),
  })
  proxy.a = 1 proxy.a = 2 proxy.own = 3
  values(proxy.near, proxy.far, proxy[1], proxy.own, store.a, #log)(1, "far?", "1?", 3, 2, 1)
  proxy.own = nil
  proxy.own = 4
  values(rawget(proxy, "own"), store.own)(nil, 4)
  local loop = {}
  setmetatable(loop, { __index = loop, __newindex = loop })
  raises("loop in gettable", function() return loop.x end)
  raises("loop in settable", function() loop.x = 1 end)
end)

case("one instruction sees a metatable change", function()
  local meta, base = {}, { x = "base" }
  local object = setmetatable({}, meta)
  local function read() return object.x end
  for _, step in ipairs({
    { function() end, nil }, { function() meta.__index = base end, "base" }, { function() base.x = "new" end, "new" },
    { function() object.x = "own" end, "own" }, { function() object.x = nil end, "new" },
    { function() rawset(meta, "__index", function() return "called" end) end, "called" },
    { function() setmetatable(object, nil) end, nil },
  }) do
    step[1]()
    for _ = 1, 70 do equal(read(), step[2]) end
  end
end)

case("comparison needs the same handler on both sides", function()
  local function make(n, meta) return setmetatable({ n }, meta) end
  local function less(a, b) return a[1] < b[1] and "yes" end
  local function always() return 0 end
  local a, b = make(1, { __lt = less, __eq = always }), make(2, { __lt = less, __eq = always })
  values(a < b, a > b, a <= b, a >= b, a == b, a ~= b, rawequal(a, b))(true, false, true, false, true, false, false)
  values(a == make(1, { __eq = less }), a == 1)(false, false)
  raises("attempt to compare two table values", function() return a < make(1, { __lt = always }) end)
  raises("attempt to compare table with number", function() return a < 1 end)
  getmetatable(a).__le, getmetatable(b).__le = always, always
  equal(b <= a, true)
end)

case("__call, __len, __tostring, __metatable", function()
  local meta = { __call = function(...) return ... end, __len = function() return 9 end, __tostring = function() return "it" end }
  local object, userdata = setmetatable({ 1 }, meta), newproxy(true)
  getmetatable(userdata).__len = meta.__len
  values(object(1, nil))(object, 1, nil)
  values(pcall(object))(true, object)
  values(#object, #userdata, tostring(object))(1, 9, "it")
  meta.__metatable = "locked"
  equal(getmetatable(object), "locked")
  raises("cannot change a protected metatable", setmetatable, object, {})
end)

case("other types have one metatable each", function()
  debug.setmetatable(0, { __index = math, __call = function(a, b) return a * b end })
  debug.setmetatable(nil, { __index = function(_, key) return key end })
  local number, nothing = 2.5, nil
  local results = { number:floor(), number(2), nothing.name }
  debug.setmetatable(0, nil)
  debug.setmetatable(nil, nil)
  values(unpack(results))(2, 5, "name")
  equal(getmetatable("").__index, string)
end)

check.done()
