-- C's qsort orders an array through a Lua function. Healthy: each call back has real work to do.
local ffi = require("ffi")
ffi.cdef("void qsort(void *, size_t, size_t, int (*)(const double *, const double *));")
local count = arg[1] == "healthy" and 400 or 150000
local numbers, list = ffi.new("double[?]", count), {}
for i = 1, count do numbers[i - 1], list[i] = i * 7919 % 150001, i * 7919 % 150001 end

local function compare(one, other)
  local state = 1
  for step = 1, count == 400 and 15000 or 0 do state = (state * 31 + step) % 65521 end
  return state >= 0 and one[0] < other[0] and -1 or 1
end

local function order()
  ffi.C.qsort(numbers, count, 8, compare) -- <<
end

if arg[1] == "fix" then table.sort(list) else order() end
