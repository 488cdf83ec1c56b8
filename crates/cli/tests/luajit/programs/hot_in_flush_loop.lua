-- A fork in a flush loop compiles a loop that inlines a closure, which is a constant of no trace.
local ffi = require("ffi")
ffi.cdef("int fork(void); int wait(int *);")
local churn = dofile((arg[0]:gsub("hot_in_flush_loop", "flush_loop")))

local function make(scale)
  return function(x)
    if x < -1 then return 0 end
    local y = scale / (2 + 1 / (3 + 1 / (4 + 1 / (x + 1))))
    if y < -2 then return 0 end
    return y
  end
end
-- The JIT specialises on the prototype once it has made several closures of it.
local closures = { make(1), make(2), make(3), make(4) }

local function spin(step, count)
  local x = 0.5
  for _ = 1, count do x = step(x) end
  return x
end

if ffi.C.fork() == 0 then
  churn(250, 1)
  jit.flush()
  spin(closures[4], 3e6)
  os.exit(0)
end
ffi.C.wait(nil)
