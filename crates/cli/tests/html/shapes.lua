-- Two phases: a compiled loop with a side trace, then a loop that the JIT gives up on.
-- With the argument "fixed", the second is left out.

local function weigh(n)
  if n % 3 == 0 then
    return n * 0.5
  end
  return math.sqrt(n)
end

local function compiled(rounds)
  local sum = 0
  for n = 1, rounds do
    sum = sum + weigh(n)
  end
  return sum
end

local function with_closures(rounds)
  local sum = 0
  for n = 1, rounds do
    local twice = function() return n * 2 end
    sum = sum + twice()
  end
  return sum
end

local function run_for(seconds, work)
  local stop = os.clock() + seconds
  repeat work(100000) until os.clock() > stop
end

run_for(0.3, compiled)
if arg[1] ~= "fixed" then
  run_for(0.3, with_closures)
end
