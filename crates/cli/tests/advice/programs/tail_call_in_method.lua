-- A method ends in a tail call to math.floor, and is first called from C.
local Grid = { size = 8 }
function Grid:cell(position)
  return math.floor(position / self.size) -- <<
end
if arg[1] == "fix" then
  function Grid:cell(position) return (math.floor(position / self.size)) end
end

local labels = ("x"):rep(2e5):gsub("()", function(position) return Grid:cell(position) end)
local total = 0
for position = 1, 8e6 do total = total + Grid:cell(position) end
print(#labels, total)
