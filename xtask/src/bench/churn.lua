-- Generates, compiles and flushes code at a steady pace for arg[1] seconds. For each fifth of
-- that time it prints the peak private memory of its parent and of itself, in kB.
local ffi = require "ffi"
ffi.cdef "int getppid(void); int usleep(unsigned); long time(long *);"
local C = ffi.C
local PARTS, CHUNKS_PER_TURN, PAUSE_US = 5, 20, 20000
jit.opt.start "maxtrace=500"

---@param process string|integer
---@return number?
local function private_kb(process)
  local file = assert(io.open("/proc/" .. process .. "/status"))
  local status = file:read "*a"
  file:close()
  return tonumber(status:match "RssAnon:%s*(%d+)")
end

local start, serial = C.time(nil), 0
for part = 1, PARTS do
  local parent, own = 0, 0
  repeat
    for _ = 1, CHUNKS_PER_TURN do
      serial = serial + 1
      -- Later chunks are no longer than the first.
      local source = "local sum = 0 for i = 1, 20000 do sum = sum + i * %9d end return sum"
      assert(loadstring(source:format(serial)))()
    end
    C.usleep(PAUSE_US)
    parent, own = math.max(parent, private_kb(C.getppid())), math.max(own, private_kb "self")
  until C.time(nil) - start >= tonumber(arg[1]) * part / PARTS
  print(parent, own)
end
