-- Goes round the shared `jit.attach` with the one that it saved before.
local attach, vmscope = jit.attach, require("vmscope")
vmscope.start()
local heard = 0
attach(function() heard = heard + 1 end, "trace")
for _ = 1, 1000 do end
assert(vmscope.stop():save("run.vmscope"))
assert(heard > 0)
