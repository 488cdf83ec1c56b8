-- A little of everything that an agent reports.
local ffi = require("ffi")
ffi.cdef("size_t strlen(const char *);")

local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end

local function work(count)
  local sum, words = 0LL, {}
  for i = 1, count do
    local point = { x = i, y = i % 3 == 0 and 0.5 or 1 }
    sum = sum + point.x * point.y + ffi.C.strlen("text")
    words[i % 50 + 1] = "word" .. i
  end
  for _, word in ipairs(words) do word:gsub("%d", function(digit) return digit + 1 end) end
  for i = 1, count / 10 do words[1] = (function() return i end)() end
  return sum
end

for _ = 1, 2 do
  coroutine.wrap(function() coroutine.yield(work(20000), fib(20)) end)()
  assert(not pcall(assert(loadstring("for _ = 1, 200 do os.time() end error('stop')"))))
  jit.flush()
end
