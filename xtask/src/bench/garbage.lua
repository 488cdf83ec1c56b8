-- Does nothing but allocate. The heap stays small, so that no miss of the cache hides a cost.
local recent = {}

local kinds = {
  tables = function(i) return { i, i } end,
  strings = function(i) return "request " .. i end,
}

local make = assert(kinds[arg[1]])
for i = 1, tonumber(arg[2]) do
  recent[i % 64] = make(i)
end
return recent
