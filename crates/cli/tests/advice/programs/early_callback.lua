-- A callee creates a closure during set-up only, which blacklists it and then the main loop.
local hooks, total = {}, 0
local function step(id, registers)
  if registers then
    hooks[id % 8] = function() return hooks end -- <<
  end
  total = total + id % 5 + id % 3
end

if arg[1] == "fix" then jit.off() end
for id = 1, 1e5 do step(id, true) end
jit.on()

for id = 1, 1.2e7 do step(id, false) end
print(total)
