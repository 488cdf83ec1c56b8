-- Every order of six items, by a recursion that is deeper than the JIT will unroll. What the JIT
-- makes of it varies from run to run, so the test is of a stored recording.
if arg[1] == "fix" then jit.opt.start("callunroll=12") end
local orders = 0

local function arrange(items, count) -- <<
  orders = orders + 1
  if count == 0 then return end
  arrange(items, count - 1)
  for i = count, 1, -1 do
    items[i], items[count] = items[count], items[i]
    arrange(items, count - 1)
    items[i], items[count] = items[count], items[i]
  end
end

for _ = 1, 1000 do arrange({ 1, 2, 3, 4, 5, 6 }, 6) end
print(orders)
