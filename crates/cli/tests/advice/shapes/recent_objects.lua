-- A set of the last 1,024 objects. Healthy: one table grows, and then many do.
local recent, order, size = {}, {}, arg[1] == "fix" and 1100 or 1024

local function touch(number)
  local object, place = {}, number % size + 1
  if order[place] then recent[order[place]] = nil end
  recent[object] = true -- <<
  order[place] = object
end

if arg[1] == "healthy" then
  for _, count in ipairs({ 1e6, 3000, 100 }) do
    for _ = 1, 1e6 / count do
      local index = {}
      for key = 1, count do index[key + 0.5] = key end
    end
  end
else
  for number = 1, 60000 do touch(number) end
end
