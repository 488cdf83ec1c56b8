-- `...` is passed on inside a loop of the function that received it.
local function weigh(i, a, b) return i * a + b end
local function run(count, ...)
  local total = 0
  for i = 1, count do
    total = total + weigh(i, ...) -- <<
  end
  return total
end
local function run_fixed(count, ...)
  local total, a, b = 0, ...
  for i = 1, count do total = total + weigh(i, a, b) end
  return total
end
print((arg[1] == "fix" and run_fixed or run)(8e6, 2, 3))
