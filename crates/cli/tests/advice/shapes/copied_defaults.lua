-- Each request copies all the defaults to change one. Healthy: they are copied once.
local util = {}
function util.clone(original)
  local copy = setmetatable({}, getmetatable(original))
  for key, value in next, original do
    if type(value) == "table" then copy[key] = util.clone(value) else copy[key] = value end
  end
  return copy
end

local defaults = { retries = 3, limits = { read = { 1, 2 }, write = { 3, 4 } }, headers = { accept = "*/*" } }
local inherits, once = { __index = defaults }, util.clone(defaults)

local function options_for(request)
  if arg[1] then return arg[1] == "fix" and setmetatable({}, inherits) or once end
  local options = util.clone(defaults) -- <<
  options.retries = request % 5
  return options
end

local total = 0
for request = 1, 3e5 do
  total = total + options_for(request).retries
  for step = 1, 30 do total = (total * 31 + step) % 65521 end
end
print(total)
