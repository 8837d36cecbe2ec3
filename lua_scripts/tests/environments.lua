-- Each closure's environment and each thread's globals.
local check = dofile(arg[0]:match("^(.-)[^/]*$") .. "support/check.lua")
local case, equal, values, raises = check.case, check.equal, check.values, check.raises

case("a closure takes its creator's environment at creation", function()
  local function factory() return function() return name end end
  local first = setfenv(factory, { name = "first" })()
  local second = setfenv(factory, { name = "second" })()
  values(first(), second())("first", "second")
  setfenv(first, { name = "changed" })
  values(first(), second())("changed", "second")
end)

case("setfenv on a running function takes effect at once", function()
  local setfenv, seen = setfenv, {}
  local function change(i) setfenv(2, { name = i }) end
  ;(function() for i = 1, 80 do change(i) seen[i] = name end end)()
  values(seen[1], seen[80], name)(1, 80, nil)
end)

case("a sandbox reads through and writes to itself", function()
  local sandbox = setmetatable({}, { __index = _G })
  equal(setfenv(function() created, type = type(1), nil return type end, sandbox)(), type)
  values(sandbox.created, created)("number", nil)
  local strict = setmetatable({}, { __newindex = function(_, key) error("no global " .. key) end })
  raises("no global x", setfenv(function() x = 1 end, strict))
end)

case("level 0 is the thread's globals, which new chunks and threads take", function()
  local own = setmetatable({ name = "own" }, { __index = _G })
  values(coroutine.wrap(function()
    setfenv(0, own)
    return name, loadstring("return name")(), getfenv(0), coroutine.wrap(function() return getfenv(0) end)()
  end)())(nil, "own", own, own)
  values(getfenv(0), getfenv(), getfenv(print))(_G, _G, _G)
end)

case("misuse", function()
  raises("'setfenv' cannot change environment of given object", setfenv, print, {})
  raises("invalid level", getfenv, 100)
  raises("level must be non-negative", getfenv, -1)
  raises("no function environment for tail call at level 2", function()
    return (function() local environment = getfenv(2) return environment end)()
  end)
end)

check.done()
