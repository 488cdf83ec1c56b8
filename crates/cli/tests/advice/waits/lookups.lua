-- Each order asks a slow service for its price. `fix` keeps the answers. `healthy` is a main loop
-- that sleeps to keep its pace, with a coroutine parked beside it.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned);")

local prices = {}
local function ask(item)
  local service = assert(io.popen("sleep 0.03; echo " .. item))
  local price = service:read("*n") -- <<
  service:close()
  return price
end

local function price_of(item)
  prices[item] = arg[1] == "fix" and prices[item] or ask(item)
  return prices[item]
end

local parked = coroutine.wrap(function() coroutine.yield() end)
parked()
local function order() price_of(7) end
local function frame() ffi.C.usleep(30000) end
rawset(_G, "handle", arg[1] == "healthy" and frame or order)
price_of(7)
for _ = 1, 12 do rawget(_G, "handle")() end
parked()
