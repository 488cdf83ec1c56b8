-- Prints the CPU time that `annotated` takes for a chunk with this many compiled functions.
local loom = require("jit.loom")
jit.opt.start("maxtrace=20000", "maxmcode=65536")
local loop = "all[#all + 1] = function()\n  local s = 0\n  for i = 1, 99 do s = s + i end\nend\n"
local all = {}
loom.on()
assert(loadstring("local all = ...\n" .. loop:rep(tonumber(arg[1])), "=many"))(all)
for _, func in ipairs(all) do func() end
local traces, funcs = loom.off()
local start = os.clock()
assert(#loom.annotated(funcs, traces)["=many"] > #all)
print(os.clock() - start)
