-- Who sees which variable: b and m are global, a belongs to the chunk, n to p1.
b = 700
local a = 9

function p1()
  m = 90
  local n = 8
  print(a)
  print(b)
end

function p2()
  print(m)
  print(n)
end
