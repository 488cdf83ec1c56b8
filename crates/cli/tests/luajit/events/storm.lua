-- 1,500 loops are compiled at once. The last is then left 3,000 times, by an exit without a side trace.
-- Only one of the others has `late` in it.
jit.opt.start("maxtrace=4000", "maxmcode=8192", "hotexit=1000")
jit.off(true)
local function late(sum) return sum + 1 end
local loops = {}
for number = 1, 1500 do
  loops[number] = loadstring("local step, sum = ..., 0 for i = 1, 100 do sum = step(sum) end return sum")
  loops[number](number == 1400 and late or math.abs)
end
jit.opt.start("hotloop=1000000")
for _ = 1, 3000 do
  loops[1500](math.abs)
end
