-- Coroutines that are suspended in two places, three times as many in one, beside some garbage.
local function long_poll() coroutine.yield() end

local function query() coroutine.yield() end

local function client(wait)
  return coroutine.wrap(function()
    while true do wait() end
  end)
end

local clients = {}
for number = 1, 40 do clients[number] = client(number % 4 == 0 and query or long_poll) end
for _, resume in ipairs(clients) do resume() end
print("ready")
io.stdout:flush()

local finish, garbage = os.clock() + (tonumber((...)) or 1), {}
while os.clock() < finish do
  for number = 1, 20000 do garbage[number % 100 + 1] = { number } end
  for _, resume in ipairs(clients) do resume() end
  coroutine.wrap(function() return #garbage end)()
end
