-- Prices arrive as numbers or as strings, and a callee reads them from a field.
local orders = {}
for i = 1, 500 do
  local price = i % 2 == 0 and i or tostring(i)
  orders[i] = { price = arg[1] == "fix" and tonumber(price) or price, count = i % 4 }
end
local function value(order)
  return order.price * order.count -- <<
end

local total = 0
for _ = 1, 3e4 do
  for _, order in ipairs(orders) do total = total + value(order) end
end
print(total)
