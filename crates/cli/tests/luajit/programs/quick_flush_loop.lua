-- Compiles a hundred loops twenty times over. In the last round but one, a hot loop joins them.
jit.off()
local loops = {}
for index = 1, 100 do loops[index] = loadstring("local x = 0 for i = 1, 70 do x = x + i end") end

local function make(scale)
  return function(x) return scale / (2 + 1 / (3 + 1 / (4 + 1 / (x + 1)))) end
end
local closures = { make(1), make(2), make(3), make(4) }

local function spin(step)
  local x = 0.5
  for _ = 1, 4e6 do x = step(x) end
end

local function churn()
  for round = 1, 20 do
    jit.flush()
    for index = 1, #loops do loops[index]() end
    if round == 19 then spin(closures[4]) end
  end
end
jit.off(churn)
jit.on()
churn()
