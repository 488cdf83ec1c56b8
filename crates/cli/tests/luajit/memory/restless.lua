-- Keeps the collector, the compiler and the tables busy until the file `stop` exists.
local function build(count)
  local list
  for i = 1, count do list = { next = list, name = "node " .. i } end
  return list
end

local kept = { list = build(20000), index = {} }
for i = 1, 20000 do kept.index["key " .. i] = { i } end
io.write("ready\n")
io.flush()
while not io.open("stop") do
  for _ = 1, 20 do
    local scratch = {}
    for i = 1, 500 do scratch["key " .. i] = coroutine.wrap(build) end
    assert(scratch["key 7"](100).name == "node 100")
  end
end
io.write(kept.list.name, "\n")
