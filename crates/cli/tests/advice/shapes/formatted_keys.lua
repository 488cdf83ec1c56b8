-- Counts by tenant and day, under a formatted key. Healthy: the same texts are the program's output.
local counts, tenants, bytes = {}, {}, 0

local function count_by_text(tenant, day)
  local key = string.format("%d/%d", tenant, day) -- <<
  counts[key] = (counts[key] or 0) + 1
end

local function count_by_nesting(tenant, day)
  tenants[tenant] = tenants[tenant] or {}
  tenants[tenant][day] = (tenants[tenant][day] or 0) + 1
end

local function show(tenant, day)
  local text = string.format("%d/%d", tenant, day)
  counts[day], bytes = text, bytes + #text
end

local count = ({ fix = count_by_nesting, healthy = show })[arg[1]] or count_by_text
for event = 1, 4e6 do count(event % 40 + 1, event % 31 + 1) end
print(bytes)
