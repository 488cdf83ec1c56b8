-- Calls from scripts into the game are slow: the wrapper passes its arguments through unpack,
-- which most builds do not compile, so the trace is broken at every call.
local fix = arg[1] == "fix"
local health = {}
for id = 1, 256 do health[id] = 100 end
local game = {}
function game.distance(dx, dy) return math.sqrt(dx * dx + dy * dy) end
function game.hurt(id, amount) health[id] = (health[id] - amount) % 100 end
local function call_game(name, args)
  if fix then return game[name](args[1], args[2]) end
  return game[name](unpack(args)) -- <<
end
local function on_tick(tick)
  for id = 1, #health do
    local distance = call_game("distance", { id % 16 - tick % 16, id / 16 })
    call_game("hurt", { id, 10 / (1 + distance) })
  end
end
local morale = 0
for tick = 1, 10000 do
  on_tick(tick)
  for id = 1, #health do morale = morale + math.log(1 + health[id]) end
end
print(math.floor(morale))
