-- Prints how many instructions a hook saw on each line of dkjson.
local counts = {}
debug.sethook(function()
  local info = debug.getinfo(2, "Sl")
  if info.source:find("dkjson") then counts[info.currentline] = (counts[info.currentline] or 0) + 1 end
end, "", 1)
local json = require("dkjson")
local people = {}
for i = 1, 60 do people[i] = { id = i, name = "n\"" .. i, tags = { "a", i % 2 == 0, i / 3 } } end
coroutine.wrap(function() assert(#json.decode(json.encode(people, { indent = true })) == 60) end)()
debug.sethook()
for line, count in pairs(counts) do print(line, count) end
