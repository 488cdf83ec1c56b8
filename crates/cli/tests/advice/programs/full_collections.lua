-- Each frame of a game ends with a full collection.
local world = {}
for i = 1, 3e4 do world[i] = { x = i } end

for _ = 1, 150 do
  for _ = 1, 5 do
    for _, entity in ipairs(world) do entity.x = entity.x + 1 end
  end
  if arg[1] ~= "fix" then collectgarbage() end -- <<
end
print(world[1].x)
