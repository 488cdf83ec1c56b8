-- A loop that compiles, and one that cannot, since it makes closures. The argument is the CPU time
-- of the second, in seconds.
local function arithmetic()
  local sum = 0
  for i = 1, 100000 do
    sum = sum + i % 7
  end
  return sum
end

local function closures()
  local sum = 0
  for i = 1, 10000 do
    local get = function() return i end
    sum = sum + get() % 7 + i % 5 + i % 3
  end
  return sum
end

local function repeat_for(seconds, work)
  local stop = os.clock() + seconds
  while os.clock() < stop do
    work()
  end
end

repeat_for(0.2, arithmetic)
repeat_for(tonumber(arg[1]), closures)
