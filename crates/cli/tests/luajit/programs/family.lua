-- The fork runs a trace that its parent has compiled.
local ffi = require("ffi")
ffi.cdef("int fork(void); int wait(int *);")

local function spin()
  local x = 0.5
  for _ = 1, 5e7 do x = x * 3.7 * (1 - x) end
  return x
end

local function executed() assert(spin() > 0) end
local function forked() assert(spin() > 0) end
local function parent() assert(spin() > 0) end

if arg[1] then
  executed()
  return
end
parent()
if ffi.C.fork() == 0 then
  forked()
  os.exit(0)
end
ffi.C.wait(nil)
os.execute(("%q %q child"):format(arg[-1], arg[0]))
