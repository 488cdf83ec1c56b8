-- A temporary in a callee is indexed with a key that varies, so it has to exist.
local function pick(a, b, c, which)
  local choices = { a, b, c } -- <<
  return choices[which]
end
local reused = { 0, 0, 0 }
local function pick_fixed(a, b, c, which)
  reused[1], reused[2], reused[3] = a, b, c
  return reused[which]
end

local choose = arg[1] == "fix" and pick_fixed or pick
local total = 0
for i = 1, 3e6 do total = total + choose(i, i + 1, i + 2, i % 3 + 1) end
print(total)
