-- Frames of a millisecond. Each fiftieth also saves the world, which takes thirty.
local game = {}
package.loaded["arcade.game"] = game

local function burn(seconds)
  local finish, sum = os.clock() + seconds, 0
  while os.clock() < finish do
    for step = 1, 5000 do sum = sum + step % 7 end
  end
  return sum
end

local function autosave() return burn(0.03) + 1 end

local function physics() return burn(0.001) + 1 end

local function draw() return burn(0.001) + 1 end

function game.update(frame, ...)
  if frame % 50 == 0 then autosave() end
  physics()
  if frame == 7 then error("a bad frame", 0) end
  return frame, nil, ...
end

for frame = 1, 200 do
  local results = { n = select("#", pcall(game.update, 1, "kept", nil)) }
  assert(results.n == 5 and select(2, pcall(game.update, frame)) == (frame == 7 and "a bad frame" or frame))
  draw()
end
print("hook", debug.gethook())
print("restored", debug.getinfo(game.update, "S").source == debug.getinfo(1, "S").source)
