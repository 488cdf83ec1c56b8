-- One short, well-compiled loop that allocates nothing, so that no setting can help it.
local x = 0.5
for _ = 1, 1e7 do x = x * 3.7 * (1 - x) end
print(x > 0)
