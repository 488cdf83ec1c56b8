-- The handlers of nginx.conf. One waits, and the other computes.
local ngx = require("ngx")
local routes = {}

local function query()
  local socket = ngx.socket.tcp()
  assert(socket:connect("unix:gateway.sock"))
  assert(socket:send("GET /database HTTP/1.0\r\n\r\n"))
  local answer = assert(socket:receive("*a"))
  socket:close()
  return answer
end

function routes.users()
  ngx.say(#query() + #query())
end

function routes.orders()
  local total = 0
  for id = 1, 1e6 do total = total + id % 7 end
  ngx.say(total)
end

return routes
