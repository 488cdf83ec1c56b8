-- Spends most of the given seconds of CPU time in `hot`.
local function hot(count)
  local sum = 0
  for i = 1, count do sum = sum + i % 7 end
  return sum
end

local function warm(count)
  local sum = 0
  for i = 1, count do sum = sum + i % 5 end
  return sum
end

while os.clock() < tonumber(arg[1]) do
  hot(400000)
  warm(50000)
end
print("done")
