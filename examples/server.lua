-- Stands for a server: it handles requests for a minute, or for the seconds in its argument.
-- Its queue is slow, and its cache never forgets.
local server = {}
package.loaded.server = server

local queue, cache = {}, {}

local function render(id)
  local rows = {}
  for row = 1, 20 do rows[row] = id * row end
  return table.concat(rows, ",")
end

function server.handle()
  local id = table.remove(queue, 1)
  cache[id] = render(id)
  queue[#queue + 1] = id + #queue + 1
end

for id = 1, 100000 do queue[id] = id end
io.stderr:write("serving\n")
while os.clock() < (tonumber(arg[1]) or 60) do
  for _ = 1, 100 do server.handle() end
end
