-- Shapes that look like trouble and are none: an even branch, short inner loops, recursion, a
-- temporary that is sunk, and a slow built-in that is called rarely.
local evens, odds = 0, 0
for i = 1, 2e7 do
  if i % 2 == 0 then evens = evens + 1 else odds = odds + i end
end

local matrix, sum = { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } }, 0
for _ = 1, 1.5e6 do
  for row = 1, 3 do
    for column = 1, 3 do sum = sum + matrix[row][column] end
  end
end

-- Now and then the JIT does give up on a part of it, which in a longer run is a true finding.
local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

for i = 1, 4e7 do
  local point = { x = i, y = 0.5 }
  sum = sum + point.x * point.y
end

local text, length = ("word "):rep(1e4), 0
for _ = 1, 100 do length = length + #text:gsub("%s", "_") end
print(evens, odds, sum, fibonacci(31), length)
