local ffi = require("ffi")
ffi.cdef("int usleep(unsigned); int epoll_create(int); int epoll_wait(int, void *, int, int);")
local poller, event = ffi.C.epoll_create(1), ffi.new("char[16]")
local interrupted, x = 0, 0.5
for i = 1, 2000 do
  for _ = 1, 2e4 + i % 97 * 100 do x = x * 3.7 * (1 - x) end
  local status = i % 10 == 0 and ffi.C.epoll_wait(poller, event, 1, 1) or ffi.C.usleep(10)
  if status ~= 0 then interrupted = interrupted + 1 end
end
print("interrupted", interrupted)
