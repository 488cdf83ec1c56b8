-- The division takes longer than the rest together.
local x = 0.5
for _ = 1, 2e7 do
  x = x * 1.1
  x = 3 - x
  x = 1.3 / x
end
assert(x > 0)
