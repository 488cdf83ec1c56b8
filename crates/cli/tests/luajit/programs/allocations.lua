-- Prints the bytes that each function allocates, by the collector's own count.
local kept = {}
local padding = ("x"):rep(3000)

local function in_trace()
  for i = 1, 4e5 do kept[1] = { i, i, i } end
end

local function interpreted()
  for i = 1, 3e5 do kept[1] = function() return i end end
end

local function large()
  for i = 1, 1e4 do kept[1] = padding .. i end
end

for _, entry in ipairs({ { "in_trace", in_trace }, { "interpreted", interpreted }, { "large", large } }) do
  collectgarbage()
  collectgarbage("stop")
  local before = collectgarbage("count")
  entry[2]()
  print(entry[1], (collectgarbage("count") - before) * 1024)
end
assert(kept[1])
