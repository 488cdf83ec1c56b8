-- An FFI call that returns a struct by value cannot be compiled.
local ffi = require("ffi")
ffi.cdef("typedef struct { int quot, rem; } div_t; div_t div(int, int);")
local function digit(n)
  return ffi.C.div(n, 10).rem -- <<
end
local function digit_fixed(n) return n % 10 end

local last_digit = arg[1] == "fix" and digit_fixed or digit
local total = 0
for n = 1, 1e6 do total = total + last_digit(n) end
print(total)
