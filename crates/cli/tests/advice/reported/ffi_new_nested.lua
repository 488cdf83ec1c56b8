-- Reading a money field is many times slower than other fields: each read creates
-- a new FFI struct that holds an array.
local fixed = arg[1] == "fix"
local ffi = require("ffi")
ffi.cdef [[ typedef struct { int32_t scale; uint16_t limbs[80]; } amount_t; ]]
local scratch = ffi.new("amount_t")

local function fresh_amount()
  local amount = ffi.new("amount_t") -- <<
  return amount
end
local function shared_amount() return scratch end
local get_amount = fixed and shared_amount or fresh_amount

local function decode(n)
  local amount = get_amount()
  amount.scale, amount.limbs[0], amount.limbs[1] = 2, n % 1000, n % 97
  return amount.limbs[0] + amount.limbs[1] * amount.scale
end

local function interest(rounds)
  local x = 1
  for i = 1, rounds do x = (x * 17 + i) % 10007 end
  return x
end

local total = interest(2e7)
for n = 1, 2e7 do total = total + decode(n) end
print(total)
