-- The machine code of 150 generated filters does not fit, though their number would.
jit.opt.start("sizemcode=16", arg[1] == "fix" and "maxmcode=4096" or "maxmcode=32")
local filters = {}
for k = 1, 150 do
  local step = ("s = (s * %d + i) %% 8191 "):format(k):rep(12)
  filters[k] = loadstring("local s = 0 for i = 1, 100 do " .. step .. "end return s")
end

local total = 0
for _ = 1, 12 do
  for _, filter in ipairs(filters) do total = total + filter() end
end
print(total)
