-- The whole program runs without the JIT.
if arg[1] ~= "fix" then jit.off() end
local x = 0.5
for _ = 1, 2e7 do x = x * 3.7 * (1 - x) end
print(x > 0)
