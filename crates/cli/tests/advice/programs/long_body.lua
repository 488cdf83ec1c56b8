-- One iteration has more instructions than a trace may hold, under a lowered limit.
jit.opt.start(arg[1] == "fix" and "maxrecord=4000" or "maxrecord=12")
local x, y, i = 0.1, 0.2, 0
while i < 5e6 do -- <<
  x = (x * x + y) * 0.25 + i * 1e-9
  y = (y * y + x) * 0.25 - i * 1e-9
  x, y = x * 0.5 + y * 0.125, y * 0.5 - x * 0.125
  i = i + 1
end
print(x + y < 10)
