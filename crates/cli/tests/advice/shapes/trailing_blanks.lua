-- Blanks are cut off the end of each row of a wide table. Healthy: a gsub that goes through once.
local row = "name" .. (" "):rep(700) .. "value  "
local prose = ("the quick  brown fox=jumps, over  "):rep(300)

local function cut(text)
  local short = text:gsub("%s+$", "") -- <<
  return short
end

local total = 0
for _ = 1, 300 do
  if arg[1] == "healthy" then
    total = total + #prose:gsub("%s+", " ") + #prose:gsub("(%w+)=(%w+)", "%2=%1")
  else
    total = total + #(arg[1] == "fix" and row:match("^.*%S") or cut(row))
  end
end
print(total)
