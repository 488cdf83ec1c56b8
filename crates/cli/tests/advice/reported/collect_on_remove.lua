-- Leaving a scene takes seconds: removing each sprite forces a full collection of a large heap.
local fixed = arg[1] == "fix"

local world = {}
for i = 1, 12000 do world[i] = { x = i, y = i % 100, name = "tile" .. i } end

local function remove_sprite(scene, i)
  scene[i] = nil
  if not fixed then
    collectgarbage() -- <<
  end
end

local function simulate()
  local sum = 0
  for i = 1, #world do sum = sum + (world[i].x * world[i].y) % 7 end
  return sum
end

local total = 0
for _ = 1, 4 do
  local scene = {}
  for i = 1, 100 do scene[i] = { id = i } end
  for _ = 1, 700 do total = total + simulate() end
  for i = 100, 1, -1 do remove_sprite(scene, i) end
end
print(total)
