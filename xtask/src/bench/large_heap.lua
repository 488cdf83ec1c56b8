-- Fills a gigabyte and prints its bytes. Answers each line of input with its longest pause since.
local ffi = require("ffi")
ffi.cdef([[
  int poll(int *descriptors, unsigned long count, int milliseconds);
  int clock_gettime(int clock, long *time);
]])

local kinds = {
  records = function(i) return { id = i, name = "user " .. i, roles = { "reader", i } } end,
  strings = function(i) return "k" .. i end,
}

local make, kept = assert(kinds[arg[1]]), {}
repeat
  local part = {}
  for i = 1, 100000 do part[i] = make(#kept * 100000 + i) end
  kept[#kept + 1] = part
until collectgarbage("count") >= 2 ^ 20
collectgarbage("stop")
print(collectgarbage("count") * 1024)
io.flush()

local time, input = ffi.new("long[2]"), ffi.new("int[2]", 0, 1)
local function now()
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

while true do
  local longest, last = 0, now()
  repeat
    local is_asked, before = ffi.C.poll(input, 1, 1) > 0, last
    last = now()
    longest = math.max(longest, last - before)
  until is_asked
  if not io.read() then return kept end
  print(longest)
  io.flush()
end
