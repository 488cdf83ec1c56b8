-- A token moves round seven variables, so no iteration starts with the types of the one before.
local empty = arg[1] == "fix" and 0 or false
local a, b, c, d, e, f, g = 1, empty, empty, empty, empty, empty, empty
local laps = 0
for _ = 1, 5.6e6 do -- <<
  a, b, c, d, e, f, g = b, c, d, e, f, g, a
  if a == 1 then laps = laps + 1 end
end
print(laps)
