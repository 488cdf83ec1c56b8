-- Interpreted code names its struct in text. Healthy: the same call is compiled.
local ffi = require("ffi")
ffi.cdef("typedef struct { int left, right; } span_t;")
local span_type, total = ffi.typeof("const span_t"), 0
if arg[1] ~= "healthy" then jit.off() end

for step = 1, arg[1] == "healthy" and 5e7 or 1.5e6 do
  if arg[1] == "fix" then
    total = total + ffi.sizeof(span_type) + step % 7
  else
    total = total + ffi.sizeof("const span_t") + step % 7 -- <<
  end
end
print(total)
