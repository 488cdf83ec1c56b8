-- Compiles and flushes without pause, rests, and then compiles one more loop. Its listener
-- for traces loads code, which is no event while a listener runs.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned);")
local churn = dofile((arg[0]:gsub("flush_then_calm", "flush_loop")))
churn(300, 1)
ffi.C.usleep(1100000)
jit.attach(function() io.stderr:write("an event came inside a listener\n") end, "bc")
jit.attach(function() loadstring("") end, "trace")
local x = 1
for _ = 1, 200 do x = x * 0.5 end
