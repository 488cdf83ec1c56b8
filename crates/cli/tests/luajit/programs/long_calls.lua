-- System calls of many periods alternate with a little Lua. Prints the CPU time of both, and how
-- often it found itself without a perf clock.
local ffi = require("ffi")
ffi.cdef("long getrandom(void *, size_t, int);")
local BYTES = 16e6
local buffer, work, spent = ffi.new("char[?]", BYTES), {}, { kernel = 0, user = 0 }

function work.kernel()
  local filled = ffi.C.getrandom(buffer, BYTES, 0)
  return filled
end

function work.user()
  local x = 0.5
  for _ = 1, 6e6 do x = x * 3.7 * (1 - x) end
  return x
end

local clockless = 0
while os.clock() < 4 do
  for _, name in ipairs({ "kernel", "user" }) do
    local start = os.clock()
    work[name]()
    spent[name] = spent[name] + os.clock() - start
  end
  local maps = assert(io.open("/proc/self/maps"))
  if not maps:read("*a"):find("perf_event", 1, true) then clockless = clockless + 1 end
  maps:close()
end
print("work.kernel", spent.kernel)
print("work.user", spent.user)
print("total", os.clock())
print("clockless", clockless)
