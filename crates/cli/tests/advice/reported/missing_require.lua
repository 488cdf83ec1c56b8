-- Every redraw checks for an optional module that is not installed. A failed require is
-- not remembered, so each check searches the disk again.
local fixed = arg[1] == "fix"

local function probe()
  local ok, icons = pcall(require, "optional_icon_pack") -- <<
  return ok and icons or false
end

local remembered
local function probe_once()
  if remembered == nil then remembered = probe() end
  return remembered
end
local find_icons = fixed and probe_once or probe

local function layout(frame)
  local width = frame
  for column = 1, 800 do width = (width * 13 + column) % 4093 end
  return width
end

local total = 0
for frame = 1, 40000 do
  total = total + layout(frame) + (find_icons() and 2 or 0)
end
print(total)
