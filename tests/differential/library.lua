-- Programs that call the pattern, format and number functions with generated arguments.
local random = require("random")
local integer, pick, one_in, sequence = random.integer, random.pick, random.one_in, random.sequence

local function quote(text)
  return '"' .. text:gsub('[%c"\\\128-\255]', function(byte) return ("\\%03d"):format(byte:byte()) end) .. '"'
end

local function character_of(alphabet)
  local position = integer(1, #alphabet)
  return alphabet:sub(position, position)
end

local function text_of(alphabet, low, high) return sequence(low, high, function() return character_of(alphabet) end) end

local function call(name, ...) return ("emit(pcall(%s))"):format(table.concat({ name, ... }, ", ")) end

-- Patterns

local function class() return "%" .. character_of("aaddllsswwpucxzADLSWPUCXZ.()[]%-^") end

local function set()
  return pick({ "[", "[", "[^" }) .. pick({ "", "", "", "]", "-" }) .. sequence(1, 3, function()
    return pick({ character_of("abc1 (._$"), character_of("abc"), class(), pick({ "a-c", "0-9", "A-Z", "\128-\255" }) })
  end) .. "]"
end

local function pattern_items(depth)
  return sequence(1, 4 - depth, function()
    local choice = integer(1, 20)
    if choice <= 3 and depth < 2 then return "(" .. pattern_items(depth + 1) .. ")" end
    if choice == 4 then return pick({ "()", "%b()", "%bab", "%f" .. set(), "(.)%1", "(a*)b%1", "^", "$" }) end
    local single = pick({ character_of("aaabbc1 "), character_of("ab"), ".", class(), set() })
    return single .. pick({ "", "", "", "*", "+", "-", "?" })
  end)
end

local function pattern()
  local tail = one_in(25) and pick({ "%", "[", "[a", "(", ")", "%1", "%2", "%b", "%f", "[^", "%0" }) or ""
  return quote((one_in(5) and "^" or "") .. pattern_items(0) .. tail .. (one_in(6) and "$" or ""))
end

local REPLACEMENTS = {
  '""', '"x"', '"%0%0"', '"<%1>"', '"%2%1"', '"%%"', "7", '{ a = "A", b = false, ab = 1, [1] = "one", c = {} }',
  'function(...) return select("#", ...) .. table.concat({ ... }, "|") end', "function() end", "string.upper",
}

local function pattern_case()
  local alphabet = pick({ "ab", "aab ", "abc1 ()", "aAbB19 \t\n.-_%[]()^$\0\200" })
  local subject, start = quote(text_of(alphabet, 0, 14)), one_in(3) and integer(-16, 16) or nil
  local choice = integer(1, 10)
  if choice <= 2 then return call("string.find", subject, pattern(), start) end
  if choice <= 5 then return call("string.match", subject, pattern(), start) end
  if choice <= 8 then return call("string.gsub", subject, pattern(), pick(REPLACEMENTS), start and start % 4) end
  if choice == 9 then return call("string.find", subject, quote(text_of(alphabet, 0, 3)), start or 1, "true") end
  return call("each_match", subject, pattern())
end

-- Numbers

local function digits(low, high) return text_of(pick({ "0123456789", "0123456789", "09", "05" }), low, high) end

local function numeral()
  if one_in(6) then return pick({ "0x", "0X" }) .. text_of("0123456789abcdefABCDEF", 1, 12) end
  local body = pick({ digits(1, 6), digits(1, 22), digits(1, 4) .. "." .. digits(0, 20), "." .. digits(1, 8) })
  if not one_in(3) then return body end
  return body .. pick({ "e", "E" }) .. pick({ "", "+", "-" }) .. pick({ integer(0, 25), integer(0, 330) })
end

local function number()
  local magnitude = pick({
    numeral(), numeral(), integer(1, 1000) .. " / " .. pick({ 2, 3, 7, 8, 10, 1000 }),
    ("math.ldexp(%d * 2 ^ 27 + %d, %d)"):format(integer(0, 2 ^ 26), integer(0, 2 ^ 27), integer(-110, 20)),
    ("math.ldexp(%d, %d)"):format(integer(1, 2 ^ 30), integer(-1100, 1000)),
    ("%s + %s"):format(pick({ "2 ^ 31", "2 ^ 53", "2 ^ 63", "1e14", "1e15", "1e5" }), pick({ -1, 0, 1, -0.5 })),
  })
  -- Negated at run time, since 5.1 cannot hold both 0 and -0 as constants.
  return one_in(3) and "-plain(" .. magnitude .. ")" or magnitude
end

local function number_text()
  local text = pick({ "", "", "-", "+" }) .. numeral()
  if one_in(4) then
    local cut = integer(0, #text)
    text = text:sub(1, cut) .. character_of(text:find("[xX]") and " g," or " e.-+g,") .. text:sub(cut + 1)
  end
  return quote(text_of(" \t\n\r\f\v", 0, pick({ 0, 2 })) .. text .. text_of(" \t\n", 0, pick({ 0, 2 })))
end

local function number_case()
  local choice = integer(1, 8)
  if choice <= 2 then return call("tonumber", number_text()) end
  if choice == 3 then return call("function(text) return text * 1 end", number_text()) end
  if choice == 4 then return call("tonumber", quote(text_of("0011234789afFzZ ", 0, 8)), integer(2, 36)) end
  if choice == 5 then return ("emit(%s, %s)"):format(numeral(), number()) end
  if choice == 6 then return ('emit((%s) .. "", table.concat({ %s }))'):format(number(), number()) end
  return ("emit(tostring(%s), tonumber(tostring(%s)))"):format(number(), numeral())
end

-- Formats: only the flags and values for which C defines each conversion.

local function whole(signs) return pick(signs) .. pick({ integer(1, 300), digits(1, 14) .. "1", "7.9", "2 ^ 31" }) end

local CONVERSIONS = {
  { "di", "-+ 0", function() return pick({ whole({ "", "-" }), whole({ "", "-" }), "0", '"12"' }) end },
  { "oxX", "-#0", function() return one_in(8) and "0" or whole({ "" }) end },
  { "u", "-0", function() return whole({ "" }) end },
  { "eEf", "-+ #0", number },
  { "ggG", "-+ 0", number }, -- glibc drops the zeros of "%#.5g" when 99999.5 rounds up
  { "s", "-", function() return one_in(4) and number() or quote(text_of("abc \200%", 0, pick({ 8, 120 }))) end },
  { "c", "-", function() return integer(1, 255) end, without_precision = true },
  { "q", "", function() return quote(text_of('ab"\\\n\r\0\1\200' .. "1", 0, 8)) end, without_precision = true },
}

local function format_case()
  local arguments = {}
  local format = sequence(1, 3, function()
    local conversion = pick(CONVERSIONS)
    local flags = conversion[2]:gsub(".", function() return not one_in(4) and "" end)
    local width = conversion[1] ~= "q" and pick({ "", "", integer(1, 12), integer(1, 99) }) or ""
    local precision = pick({ "", "", ".", "." .. integer(0, 6), "." .. integer(0, 20), "." .. integer(0, 99) })
    arguments[#arguments + 1] = one_in(60) and pick({ "nil", "{}", "true" }) or conversion[3]()
    return pick({ "", "", " ", "%%", "x=" }) .. "%" .. flags .. width
      .. (conversion.without_precision and "" or precision) .. character_of(conversion[1])
  end)
  if one_in(30) then format, arguments[#arguments + 1] = format .. pick({ "%y", "%100d", "%.100f", "%------d" }), 1 end
  return call("string.format", quote(format), unpack(arguments))
end

local function program_of(case)
  return function() return sequence(20, 20, case, "\n") end
end

return { patterns = program_of(pattern_case), formats = program_of(format_case), numbers = program_of(number_case) }
