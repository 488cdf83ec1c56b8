-- A generator yields its items one by one: two built-ins, but one cause.
local function numbers(count)
  return coroutine.wrap(function()
    for i = 1, count do coroutine.yield(i) end -- <<
  end)
end
local function step(count, i)
  if i < count then return i + 1 end
end
local function numbers_fixed(count) return step, count, 0 end

local sum = 0
for number in (arg[1] == "fix" and numbers_fixed or numbers)(4e6) do -- <<
  sum = sum + number
end
print(sum)
