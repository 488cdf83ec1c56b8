-- A validator has more branches than a trace may have exits, under a lowered limit.
jit.opt.start(arg[1] == "fix" and "maxsnap=500" or "maxsnap=6")
local function is_valid(a) -- <<
  if a < -1 then return false end
  if a * 2 < -2 then return false end
  if a * 3 < -3 then return false end
  if a * 4 < -4 then return false end
  if a * 5 < -5 then return false end
  if a * 6 < -6 then return false end
  if a * 7 < -7 then return false end
  if a * 8 < -8 then return false end
  return true
end

local valid = 0
for i = 1, 4e6 do -- <<
  if is_valid(i) then valid = valid + 1 end
end
print(valid)
