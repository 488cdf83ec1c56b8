-- A callee clamps seven random channels, each with a branch that goes either way.
local function clamp(value)
  if value > 0.5 then return 0.5 end
  return value
end
if arg[1] == "fix" then
  clamp = function(value) return (math.min(value, 0.5)) end
end

local random, total, pixel = math.random, 0, 0
while pixel < 1.5e6 do -- <<
  pixel = pixel + 1
  total = total + clamp(random()) + clamp(random()) + clamp(random()) + clamp(random())
  total = total + clamp(random()) + clamp(random()) + clamp(random()) + clamp(random())
end
print(total > 0)
