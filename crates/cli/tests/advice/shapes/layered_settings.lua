-- Each layer of settings falls back on the one below. Healthy: there are only two.
local function layered(count)
  local settings = { 1, 2, 3, 4, 5, 6, 7, 8 }
  for _ = 2, count do
    settings = arg[1] == "fix" and { unpack(settings) } or setmetatable({}, { __index = settings })
  end
  return settings
end

local tenants = {}
for tenant = 1, 16 do tenants[tenant] = layered(arg[1] == "healthy" and 2 or 24) end
local total = 0
for request = 1, arg[1] == "healthy" and 5e7 or 5e6 do
  local settings, key = tenants[bit.band(request, 15) + 1], bit.band(request, 7) + 1
  total = total + settings[key] -- <<
end
print(total)
