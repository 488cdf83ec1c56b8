-- A hot loop calls a function that has the JIT off.
local function mix(hash, byte) -- <<
  return (hash * 33 + byte) % 65521
end
if arg[1] ~= "fix" then jit.off(mix) end

local hash = 1
for i = 1, 6e6 do hash = mix(hash, i % 256) end
print(hash)
