-- Each of many different formulas gets just hot enough to be compiled, and never runs again.
jit.opt.start("maxtrace=20000", "maxmcode=65536")
if arg[1] == "fix" then jit.off() end
local formulas = {}
for k = 1, 4500 do
  local step = ("x = math.sqrt(x * %d + i) "):format(k):rep(20)
  formulas[k] = loadstring("local x, i = 1, 0 while i < 65 do i = i + 1 " .. step .. "end return x")
end

local total = 0
for _, formula in ipairs(formulas) do total = total + formula() end
print(total > 0)
