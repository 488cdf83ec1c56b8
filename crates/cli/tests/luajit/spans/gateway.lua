-- The handlers of gateway.conf.
local ngx = assert(rawget(_G, "ngx"))
local gateway = {}

local function burn(seconds)
  local finish, sum = os.clock() + seconds, 0
  while os.clock() < finish do
    for step = 1, 5000 do sum = sum + step % 7 end
  end
  return sum
end

local function query()
  local socket = ngx.socket.tcp()
  assert(socket:connect("127.0.0.1", tonumber(ngx.var.server_port)))
  assert(socket:send("GET /backend HTTP/1.0\r\n\r\n"))
  local answer = assert(socket:receive("*a")) -- the wait
  socket:close()
  return #answer
end

function gateway.backend()
  ngx.sleep(0.02)
  ngx.say("rows")
end

function gateway.users() ngx.say(query() + query()) end

function gateway.orders() ngx.say(burn(0.004)) end

function gateway.threads()
  local threads = { ngx.thread.spawn(query), ngx.thread.spawn(query), ngx.thread.spawn(query) }
  for _, thread in ipairs(threads) do assert(ngx.thread.wait(thread)) end
  ngx.say("joined")
end

function gateway.nested() ngx.say(ngx.location.capture("/backend").body) end

function gateway.later()
  assert(ngx.timer.at(0, function() ngx.sleep(0.05) end))
  ngx.say("soon")
end

function gateway.hangs() ngx.sleep(60) end

function gateway.log()
  if ngx.var.uri == "/orders" then burn(0.0005) end
end

return gateway
