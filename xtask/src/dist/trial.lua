-- What an installed vmscope is tried on.
local function hot()
  local sum = 0
  for i = 1, 1e6 do sum = sum + i % 7 end
  return sum
end

while os.clock() < 0.3 do hot() end
