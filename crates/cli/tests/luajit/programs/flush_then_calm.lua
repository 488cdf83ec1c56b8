-- Compiles and flushes without pause, rests, and then compiles one more loop.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned);")
local chunk = "local s = 0 for i = 1, 70 do " .. ("s = s + i "):rep(1000) .. "end"
local function churn()
  for round = 1, 900 do
    loadstring(chunk)()
    if round % 10 == 0 then jit.flush() end
  end
end
jit.off(churn)
churn()
ffi.C.usleep(1100000)
local x = 1
for _ = 1, 200 do x = x * 0.5 end
