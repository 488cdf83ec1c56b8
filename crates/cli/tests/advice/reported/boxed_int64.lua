-- A timer loop keeps the collector busy though it creates no tables: every 64-bit
-- timestamp that it keeps is an object on the heap.
local fixed = arg[1] == "fix"
local ffi = require("ffi")
local clock = ffi.new("uint64_t[1]")
local timers = {}
for i = 1, 512 do timers[i] = { period = i, last = 0 } end

local function stamp_boxed(timer)
  timer.last = clock[0] -- <<
end
local function stamp_number(timer)
  timer.last = tonumber(clock[0])
end
local stamp = fixed and stamp_number or stamp_boxed

local function work(n)
  for i = 1, 200 do n = (n * 31 + i) % 65521 end
  return n
end

local total = 0
for round = 1, 100000 do
  for i = 1, #timers do
    clock[0] = clock[0] + 3
    stamp(timers[i])
  end
  total = total + work(round)
end
print(total, tonumber(timers[7].last))
