-- Compiles and flushes without pause, rests, and then compiles one more loop.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned);")
local long_loop = loadstring("local t for i = 1, 70 do " .. ("t = i "):rep(3000) .. "end")
local function churn()
  for _ = 1, 300 do
    long_loop()
    jit.flush()
  end
end
jit.off(churn)
churn()
ffi.C.usleep(1100000)
local x = 1
for _ = 1, 200 do x = x * 0.5 end
