-- Does nothing but allocate. The heap stays small, so that no miss of the cache hides a cost.
local recent = {}

local kinds = {
  tables = function(i) return { i, i } end,
  strings = function(i) return "request " .. i end,
}

-- A few more live objects can change a small heap's speed by a quarter, so theirs keeps changing.
local function new_setting(round)
  local objects = {}
  for i = 1, 300 + round * 389 % 1500 do objects[i] = i % 2 == 0 and "name " .. i or { i } end
  return objects
end

local make = assert(kinds[arg[1]])
for round = 1, tonumber(arg[2]) / 1e6 do
  recent.setting = new_setting(round)
  for i = 1, 1e6 do recent[i % 64] = make(round * 1e6 + i) end
end
return recent
