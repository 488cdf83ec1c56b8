-- A class whose constructor writes its metatable out. Healthy: one for all, and the JIT removes the object.
local Vector = {}
Vector.__index = Vector

function Vector.new(x, y)
  return (setmetatable({ x = x, y = y }, { __index = Vector })) -- <<
end

local function shared(x, y) return (setmetatable({ x = x, y = y }, Vector)) end
local new = arg[1] and shared or Vector.new

local path, total = {}, 0
for step = 1, arg[1] == "healthy" and 1e8 or 3e6 do
  local vector = new(step, 1)
  if arg[1] ~= "healthy" then path[step % 256 + 1] = vector end
  total = total + vector.x % 7
end
print(total)
