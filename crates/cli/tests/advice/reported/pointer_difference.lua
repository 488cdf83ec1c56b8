-- A packet table runs in the interpreter and makes garbage, because a slot's index is
-- found by subtracting pointers to a 12-byte struct.
local fixed = arg[1] == "fix"
local ffi = require("ffi")
ffi.cdef [[ typedef struct { uint32_t key, hits, bytes; } flow_t; ]]
local flows = ffi.new("flow_t[1024]")
local base = ffi.cast("flow_t *", flows)
local bytes_t = ffi.typeof("uint8_t *")

local function index_by_elements(slot)
  local index = slot - base -- <<
  return index
end
local function index_by_bytes(slot)
  return (ffi.cast(bytes_t, slot) - ffi.cast(bytes_t, base)) / 12
end
local index_of = fixed and index_by_bytes or index_by_elements

local function make_seed(rounds)
  local x = 1
  for i = 1, rounds do x = (x * 17 + i) % 10007 end
  return x
end

local total = make_seed(2e7)
for packet = 1, 4e6 do
  local slot = base + packet * 7 % 1024
  slot.hits = slot.hits + 1
  total = total + index_of(slot)
end
print(total)
