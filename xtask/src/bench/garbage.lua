-- Does nothing but allocate. The heap stays small, so that no miss of the cache hides a cost.
local recent = {}

-- In an empty VM, a few more strings double the string table, which alone costs a quarter.
for i = 1, 1200 do
  recent["name " .. i] = true
end

local kinds = {
  tables = function(i) return { i, i } end,
  strings = function(i) return "request " .. i end,
}

local make = assert(kinds[arg[1]])
for i = 1, tonumber(arg[2]) do
  recent[i % 64] = make(i)
end
return recent
