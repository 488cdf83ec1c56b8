-- Its traces do not depend on chance: it has one loop, and none of its attempts is aborted.
local ffi = require("ffi")
ffi.cdef("int dup(int);")
local counts = { 0, 0, 0 }
for i = 1, 3e6 do
  if i % 3 == 0 then
    counts[1] = counts[1] + 1
  elseif i % 5 == 0 then
    counts[2] = #{ counts[2], i }
  end
end
print(counts[1], counts[2], ffi.C.dup(1))
