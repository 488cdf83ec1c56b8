-- Prices a day's orders. It has three common faults, and vmscope names each.
local function make_orders(count)
  local orders = {}
  for id = 1, count do
    orders[id] = { id = id, quantity = id % 7 + 1, cents = id * 7919 % 5000 }
  end
  return orders
end

local Pricing = { tax = 0.19 }

function Pricing.apply(amount, rule)
  return math.floor(rule(amount) + 0.5)
end

function Pricing:total(orders)
  local sum = 0
  for _, order in ipairs(orders) do
    local gross = order.quantity * order.cents
    sum = sum + self.apply(gross, function(amount) return amount * (1 + self.tax) end)
  end
  return sum
end

local function checksum(orders)
  local hash = 0
  for i = 1, #orders do
    hash = (hash * 31 + orders[i].cents) % 1000003
  end
  return hash
end

local function receipt(orders)
  local text = ""
  for i = 1, #orders do
    text = text .. "order " .. orders[i].id .. "\n"
  end
  return text
end

local orders = make_orders(20000)
local total, hash = 0, 0
for _ = 1, 200 do
  total = Pricing:total(orders)
  hash = checksum(orders)
end
print(("%d cents, checksum %d, a receipt of %d bytes"):format(total, hash, #receipt(orders)))
