-- A test file is a list of check.case calls, then check.done().
local check, failures = {}, 0

local function show(value) return type(value) == "string" and ("%q"):format(value) or tostring(value) end

local function describe(...)
  local parts = {}
  for i = 1, select("#", ...) do parts[i] = show((select(i, ...))) end
  return "(" .. table.concat(parts, ", ") .. ")"
end

function check.equal(got, want)
  if not rawequal(got, want) then error(("got %s, want %s"):format(show(got), show(want)), 2) end
end

-- check.values(f())(1, nil) compares two lists of values, lengths included.
function check.values(...)
  local got, count = { ... }, select("#", ...)
  return function(...)
    local same = count == select("#", ...)
    for i = 1, count do same = same and rawequal(got[i], (select(i, ...))) end
    if not same then error(("got %s, want %s"):format(describe(unpack(got, 1, count)), describe(...)), 2) end
  end
end

-- f(...) must raise a message that contains `text`.
function check.raises(text, f, ...)
  local ok, message = pcall(f, ...)
  if ok then error("no error, want " .. show(text), 2) end
  if not tostring(message):find(text, 1, true) then error(("raised %s, want %s"):format(show(message), show(text)), 2) end
end

-- Runs source as a chunk named "code".
function check.run(source, ...)
  local chunk, message = loadstring(source, "=code")
  if not chunk then error(message, 0) end
  return chunk(...)
end

function check.case(name, body)
  local ok, message = pcall(body)
  if ok then return end
  failures = failures + 1
  io.stderr:write(name, ": ", tostring(message), "\n")
end

function check.done()
  if failures > 0 then os.exit(1) end
  print("ok")
end

return check
