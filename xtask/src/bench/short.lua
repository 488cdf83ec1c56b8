-- A short program of mixed work, which loads its libraries and is still compiling when it ends.
local json = require("dkjson")
local List, Set = require("pl.List"), require("pl.Set")
local pretty, stringx, tablex = require("pl.pretty"), require("pl.stringx"), require("pl.tablex")

local function order(id)
  local items = List.range(id % 7 + 1):map(function(n)
    return { sku = "sku-" .. n * id % 97, price = n / 4 }
  end)
  return { id = id, note = ("  deliver to door %d, please  "):format(id % 31), items = items }
end

local total = 0
for round = 1, 50 do
  local orders = json.decode(json.encode(List.range(round, round + 99):map(order)))
  local words = List()
  for _, it in ipairs(tablex.deepcopy(orders)) do
    words:extend(stringx.split(stringx.title(stringx.strip(it.note))))
    total = total + tablex.reduce("+", tablex.imap(function(item) return item.price end, it.items))
  end
  total = total + #pretty.write(orders) + Set.len(Set(words:sorted()))
end
print(total)
