-- Stands for a game: 500 frames, of which a few stutter.
local game = {}
package.loaded.game = game

local world = {}
for id = 1, 20000 do world[id] = { x = id, speed = id % 9 } end

local function move()
  for _ = 1, 10 do
    for _, thing in ipairs(world) do thing.x = (thing.x + thing.speed / 7) % 640 end
  end
end

local function autosave()
  local lines = {}
  for id, thing in ipairs(world) do
    lines[id] = ("%d %.40g"):format(id, thing.x)
  end
  game.saved = table.concat(lines, "\n")
end

function game.update(frame)
  move()
  if frame % 50 == 0 then autosave() end
end

for frame = 1, 500 do game.update(frame) end
