-- A route for each trouble in nginx, which the query `?fix` cures.
local ngx = assert(rawget(_G, "ngx"))
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned);")
local routes = {}

function routes.match(is_fixed)
  for _ = 1, 50 do
    assert(ngx.re.match("/shop/42", [[^/(\w+)/(\d+)$]], is_fixed and "jo" or "j")) -- match
  end
end

function routes.replace(is_fixed)
  for _ = 1, 50 do
    assert(ngx.re.gsub("a-b", [[(\w)-(\w)]], "$2-$1", is_fixed and "o" or "")) -- replace
  end
end

local function ask(is_fixed)
  local socket = ngx.socket.tcp()
  assert(socket:connect("127.0.0.1", tonumber(ngx.var.server_port))) -- connect
  assert(socket:send("GET /backend HTTP/1.1\r\nHost: shop\r\n\r\n"))
  assert(socket:receiveuntil("ok\n")())
  assert(is_fixed and socket:setkeepalive() or socket:close())
end

function routes.connect(is_fixed) ask(is_fixed) end

function routes.fan_out(is_fixed)
  local threads = { ngx.thread.spawn(ask, is_fixed), ngx.thread.spawn(ask, is_fixed) }
  for _, thread in ipairs(threads) do assert(ngx.thread.wait(thread)) end
end

function routes.sleep(is_fixed)
  if is_fixed then return ngx.sleep(0.005) end
  ffi.C.usleep(5000) -- sleep
end

function routes.command(is_fixed)
  if is_fixed then return ngx.sleep(0.05) end
  os.execute("sleep 0.2") -- command
end

function routes.poll()
  for _ = 1, 4 do ngx.sleep(0.02) end -- poll
end

function routes.serve()
  routes[ngx.var.uri:sub(2)](ngx.var.args == "fix")
  ngx.say()
end

return routes
