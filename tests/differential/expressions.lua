-- Expression templates by kind; README.md explains the notation. Expressions have no effects and
-- raise no errors, so their order of evaluation cannot matter. Each kind keeps an invariant:
--
--   small   an integer within 2^33; what int variables and fields hold
--   int     an integer within 2^50, so exact, printable and valid for the bit library
--   num     any number, NaN included; becomes text only through plain()
--   text    a string of at most 64 bytes; what str variables and fields hold
--   list    a sequence of 1 to 12 smalls
--   record  reads as x, y (small), n (num) and s (text), whatever its shape or metatable
--   object  a record with Class's methods and operators; never an `any`
--   map     from keys to anys
--   values  an expression list
--
-- The first group of a kind holds its leaves.
return {
  small = { {
    "@int", "@int", "@int", "@int", "`0|1|1|2|3|5|7|10|(-1)|(-2)|100|255`", "`1|2|3|4|8|16|31|32|(-7)`",
    "@record.`x|y`", "`127|128|256|32767|32768|65535|65536|(-128)|(-32769)|16777216|0x7fff0000`",
    "`2147483647|2147483646|2147483648|(-2147483648)|(-2147483647)|(-2147483649)|4294967295|4294967296|1073741824`",
  }, {
    "($int % `2|3|7|10|256|1000|65536|1000003|2147483647|4294967296|(-3)|(-256)`)", "($int % `5|100|1024`)",
    "bit.`tobit|bnot|bswap`($int)", "bit.`band|bor|bxor`($int, $int)", "bit.`band|bor|bxor`($int, $int, $int)",
    "bit.`lshift|rshift|arshift|rol|ror`($int, `$int|0|1|5|31|32`)", "#$str", "#$list", "($str):len()",
    "@list1[$int % #@list1 + 1]", "@list1[#@list1]", "($list)[1]", "(@list[$int % 16] or $small)", "($record).`x|y`",
    "@formula($small, $num)", "@formula($small, $num)", "@formula($small, $num, $values)", "leaf($small)",
    "@object:`size|scale`($small)", "@object($small)", "(@object `+|-|*|/|%|^` $small)", "($small `+|*` @object)",
    "(-@object)", "select('#', $values)", "($bool and $small or $small)", "(($str):byte($int % 5) or $small)",
    "(($str):find(`'a'|'b+'|'%d'|'[lo]'|''|'%s'`) or $small)", "(string.find($str, $str, 1, true) or 0)",
    "(math.`min|max`($small, $small) + 0)", "whole($num)", "rawget({ $small, x = $small }, `1|'x'`)",
  } },
  int = { { "$small" }, {
    "$small", "$small", "($int + $int)", "($int - $int)", "($int `+|-` `1|1|2|1000`)", "(-$int)",
    "($small * `2|3|31|1000|(-1)|0`)", "(($int % 65536) * ($int % `65536|(-65536)|10`))",
    "($int `+|-` $small * `2|5` - $int % 7)", "math.abs($int)", "math.`floor|ceil`(`$int / 2|$int / 3|@int / -4`)",
    "math.fmod($int, `3|(-5)|256`)", "(`'10'|' 0x10 '|'1e2'` + $int)", "tonumber($small .. '')", "2 ^ ($int % 33)",
  } },
  num = { {
    "@num", "@num", "@num", "@int", "@record.n", "$small", "`0.5|1.5|(-0.25)|0.1|3.75|1e-3|2147483647.5|(-2.5)`",
    "`NEGATIVE_ZERO|NEGATIVE_ZERO|NAN|math.huge|(-math.huge)|1e308|5e-324|9007199254740992|1e100|0|0`",
  }, {
    "$int", "($num + $num)", "($num - $num)", "($num * $num)", "($num / $num)", "($num % $num)", "(-$num)",
    "($int * $int)", "($int / $int)", "($int % $int)", "($num `+|-|*|/|%` `1|2|0.5|(-1)|0|4`)",
    "(($num) ^ `2|3|0.5|(-1)|0|$num`)", "(@num `+|-|*|/` $num `+|-|*|/|%` @num)", "(-@num ^ 2 ^ `1|2`)",
    "math.`floor|ceil|abs|sqrt|floor|abs`($num)", "math.`sin|cos|exp|log|atan`($num)", "math.`fmod|pow`($num, $num)",
    "(select(`1|2`, math.modf($num)))", "($bool and $num or $num)", "(type(@any1) == 'number' and @any1 or $num)",
    "($record).n", "({ $num, $num })[`1|2`]",
  } },
  text = { {
    "@str", "@str", "@record.s", "`''|'a'|'b'|'ab'|'hello'|'x y'|'10'|'Lua 5.1'|'a,b,,c'|'\\200\\n'|([[k=v]])`",
  }, {
    "($str):sub(`1, 12|-9|2, 40|-30, -2`)", "string.sub($str, 1, $int % 20)", "type($any)", "tostring(`$bool|$int`)",
    "string.char(97 + $int % 26)", "bit.tohex($int`|, 4|, -2`)", "($bool and $text or $text)", "($record).s",
    "(type(@any1) == 'string' and @any1 or $text)", "(@object .. `$text|$small`)", "tostring(@object)",
  } },
  str = { { "$text" }, {
    "$text", "($str .. $str)", "($str .. $int)", "($int .. $str .. $str .. $int)", "(plain($num) .. '')",
    "($str):`upper|lower|reverse`()", "string.`upper|lower`($str)", "($str):rep($int % 4)",
    "($str):sub($int % 9 - 4`|, $int % 9 - 4`)", "(($str):match(`'%a+'|'^.?.?'|'(%d+)'|'(.)%s'|'.$'`) or $str)",
    "(($str):gsub(`'a'|'%d'|'.'|'%s+'|''`, `'<%0>'|''|string.upper|{ a = 1, b = 'bee' }`))",
    "('`%d:%s|%5d%-4s|%03d %q`'):format($int, $str)", "string.format('`%.2f|%g|%.14g|%e`', plain($num))",
    "table.concat($list`|, ','`)",
  } },
  bool = { { "@bool", "@bool", "`true|false`", "(@int `<|>|==|~=|<=|>=` $small)", "(@int % `2|3|5` == 0)" }, {
    "($int `<|>|==|~=|<=|>=` $int)", "($num `<|>|==|~=|<=|>=` $num)", "($num `<|>|==|~=|<=|>=` $num)",
    "($str `<|>|==|~=|<=|>=` $str)", "($any `==|~=` $any)", "($any `==|~=` `nil|true|false|0|'a'`)", "(not $any)",
    "(not $bool)", "(not ($num `<|<=|>|>=` $num))", "($bool `and|or` $bool)", "(@num1 `==|~=` @num1)",
    "($bool `and|or` not $bool `and|or` $bool)", "(@object `<|>|==|~=|<=|>=` $object)", "rawequal($any, $any)",
    "(type($any) == `'number'|'string'|'table'|'nil'`)", "(1 / $num < 0)", "(next(@map) == nil)",
  } },
  any = { { "@any", "@any", "`nil|false`", "$small", "$num", "$text", "@bool", "@`record|list`" }, {
    "$small", "$num", "$text", "$bool", "`$list|$record`", "($any `and|or` $any)", "($any and $any or $any)",
    "($bool `and|or` $any)", "@map[$key]", "@map[$any]", "@record.`extra|other`", "@list[$num]", "(@variadic($values))",
    "(...)", "(select(`1|2|3`, ...))", "({ $values })[`1|2|3`]", "tonumber($text)",
  } },
  key = { { "`1|2|3|0|(-1)|1.5|'a'|'x'|true|2147483648`", "@str" }, { "$int % `4|9|40`", "$text", "$int % 8 / 2" } },
  values = { { "$any", "$any, $any" }, {
    "$any, $values", "$any, $values", "...", "...", "$any, ...", "..., $any", "select(`1|2|3`, ...)", "$any",
    "unpack($list)", "unpack(@list, `1|0|2`, `1|3`)", "@variadic($values)", "@variadic()", "@variadic($values), $any",
    "($text):byte(1, 3)", "($text):find('(%a)(.?)')", "math.modf($num)",
  } },
  list = { { "@list" }, {
    "@list", "{ $small }", "{ $small, $small, $small }", "{ $small, $small; tag = $text }", "{ unpack(@list) }",
    "{ [1] = $small, [2] = $small }", "{ $small, ($text):byte(1, 6) }", "($bool and $list or $list)",
  } },
  record = { { "@record" }, {
    "@record", "{ x = $small, y = $small, n = $num, s = $text }", "{ s = $text, n = $num, y = $small, x = $small }",
    "{ $small, id = 1, x = $small, a = 2, y = $small, b = 3, n = $num, c = 4, s = $text, d = 5, e = 6 }",
    "setmetatable({ `x|y` = $small }, `Defaults|Computed`)", "setmetatable({ n = $num }, Defaults)",
    "($bool and $record or $record)",
  } },
  object = { { "setmetatable({ x = $small }, `Class|Derived`)" }, {
    "@object", "setmetatable({ y = $small, x = $small }, `Class|Derived`)",
  } },
  map = { { "{}" }, { "@map", "{ [$key] = $any }", "{ $values }", "{ a = $any, x = $any, $any }" } },
}
