-- Every reload of the configuration flushes the compiled code.
local stages = {}
for k = 1, 30 do
  local step = ("s = (s * %d + i) %% 8191 "):format(k):rep(12)
  stages[k] = loadstring("local s = 0 for i = 1, 100 do " .. step .. "end return s")
end

local total = 0
for _ = 1, 60 do
  if arg[1] ~= "fix" then jit.flush() end
  for _, stage in ipairs(stages) do total = total + stage() end
end
print(total)
