-- The loop over the arguments never gets to a third one, and its first callers are interpreted.
local function total(...)
  local sum = 0
  for i = 1, select("#", ...) do -- <<
    sum = sum + select(i, ...)
  end
  return sum
end
local function total_fixed(a, b) return a + b end

local add = arg[1] == "fix" and total_fixed or total
local function start_up()
  for i = 1, 1e5 do add(i, 1) end
end
jit.off(start_up)
start_up()

local sum = 0
for i = 1, 3e6 do sum = sum + add(i, 2) end
print(sum)
