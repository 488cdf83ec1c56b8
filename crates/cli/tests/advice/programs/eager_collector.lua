-- The collector is tuned to start again at once, and walks a large heap for a few strings.
local live = {}
for i = 1, 2e4 do live[i] = { i } end
collectgarbage("setpause", arg[1] == "fix" and 400 or 100)
collectgarbage("setstepmul", 20000)

local length, x = 0, 0.5
for i = 1, 2e5 do -- <<
  length = length + #tostring(i):reverse() -- <<
  for _ = 1, 200 do x = x * 3.7 * (1 - x) end -- <<
end
print(length, #live, x > 0)
