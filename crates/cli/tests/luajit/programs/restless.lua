-- Sleeps after every few microseconds of work: just for a moment, or until the next millisecond.
-- Prints the CPU time of both kinds of work, and how often it found itself without a perf clock.
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *); int clock_nanosleep(int, int, const long *, long *);")
local MONOTONIC, ABSOLUTE = 1, 1
local time, work, spent = ffi.new("long[2]"), {}, { first = 0, second = 0 }

function work.first(x)
  for _ = 1, 1e4 do x = x * 3.7 * (1 - x) end
  return x
end

function work.second(x)
  for _ = 1, 3e4 do x = x * 3.7 * (1 - x) end
  return x
end

local function now()
  ffi.C.clock_gettime(MONOTONIC, time)
  return tonumber(time[0]) * 1e9 + tonumber(time[1])
end

local function sleep()
  local wake = arg[1] == "briefly" and now() + 2e4 or (math.floor(now() / 1e6) + 1) * 1e6
  time[0], time[1] = wake / 1e9, wake % 1e9
  ffi.C.clock_nanosleep(MONOTONIC, ABSOLUTE, time, nil)
end

local function has_clock()
  local maps = assert(io.open("/proc/self/maps"))
  return maps:read("*a"):find("perf_event") and maps:close()
end

local rounds, clockless = 0, 0
while os.clock() < 1.5 do
  for _, name in ipairs({ "first", "second" }) do
    local start = os.clock()
    work[name](0.5)
    spent[name] = spent[name] + os.clock() - start
  end
  sleep()
  rounds = rounds + 1
  if rounds % 500 == 0 and not has_clock() then clockless = clockless + 1 end
end
print("work.first", spent.first)
print("work.second", spent.second)
print("total", os.clock())
print("clockless", clockless)
