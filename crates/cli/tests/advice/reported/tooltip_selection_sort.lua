-- Opening an item list stalls: the items are ordered by a home-made selection sort,
-- which makes a quadratic number of comparisons.
local fix = arg[1] == "fix"
local function by_zone(a, b)
  if a.zone ~= b.zone then return a.zone < b.zone end
  return a.id < b.id
end
local function order(list, before)
  if fix then return table.sort(list, before) end
  for i = 1, #list - 1 do -- <<
    local least = i
    for j = i + 1, #list do -- <<
      if before(list[j], list[least]) then least = j end -- <<
    end
    list[i], list[least] = list[least], list[i]
  end
end
local items = {}
for id = 1, 2100 do items[id] = { id = id, zone = "Zone " .. id * 7919 % 83, attempts = id % 211 } end
local width = 0
for opening = 1, 45 do
  local shown, rows = {}, {}
  for _, item in ipairs(items) do
    if item.id % 45 ~= opening then shown[#shown + 1] = item end
  end
  order(shown, by_zone)
  for i, item in ipairs(shown) do
    rows[i] = ("%-10s item %d  %.1f%%"):format(item.zone, item.id, 100 * (1 - 0.99 ^ item.attempts))
  end
  width = width + #table.concat(rows, "\n") + shown[100].id
end
print(width)
