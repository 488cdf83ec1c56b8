-- Searching with C's bsearch is slower than expected: it calls back into Lua for every comparison.
local fixed = arg[1] == "fix"
local ffi = require("ffi")
ffi.cdef [[ int *bsearch(const int *key, const int *base, size_t n, size_t size, int (*compare)(const int *, const int *)); ]]
local N = 4096
local sorted, wanted = ffi.new("int[?]", N), ffi.new("int[1]")
for i = 0, N - 1 do sorted[i] = i * 3 end
local compare = ffi.cast("int (*)(const int *, const int *)", function(a, b) return a[0] - b[0] end)

local function has_through_c(value)
  wanted[0] = value
  return ffi.C.bsearch(wanted, sorted, N, 4, compare) ~= nil -- <<
end
local function has_in_lua(value)
  local low, high = 0, N - 1
  while low < high do
    local middle = bit.rshift(low + high, 1)
    if sorted[middle] < value then low = middle + 1 else high = middle end
  end
  return sorted[low] == value
end
local has = fixed and has_in_lua or has_through_c

local function scramble(n)
  for i = 1, 40 do n = (n * 31 + i) % 12281 end
  return n
end

local found = 0
for n = 1, 600000 do
  if has(scramble(n)) then found = found + 1 end
end
print(found)
