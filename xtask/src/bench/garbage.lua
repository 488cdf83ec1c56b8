-- Does little but allocate. Prints nothing.
local recent, kept = {}, {}

local kinds = {
  tables = function(i) return { i, i } end,
  strings = function(i) return "request " .. i end,
}

local make = assert(kinds[arg[1]])
for i = 1, tonumber(arg[2]) do
  local value = make(i)
  recent[i % 64] = value
  if i % 200 == 0 then kept[#kept + 1] = value end
end
return recent
