-- Works and sleeps in turn, and prints how long that took by the wall clock.
local ffi = require("ffi")
ffi.cdef([[
  int usleep(unsigned);
  int clock_gettime(int, long *);
]])

local function now()
  local time = ffi.new("long[2]")
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local function work()
  local finish = os.clock() + 0.02
  while os.clock() < finish do
    for _ = 1, 5000 do end
  end
end

local start = now()
for _ = 1, 12 do
  work()
  ffi.C.usleep(10000)
end
print("life", now() - start)
