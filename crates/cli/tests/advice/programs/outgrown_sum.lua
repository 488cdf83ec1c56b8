-- Where the VM keeps whole numbers as 32-bit integers, as on aarch64, this sum outgrows them.
-- The test is of a stored recording from there.
local sum, latest = 0, { 0 }
for i = 1, 1e7 do -- <<
  latest[1] = i
  sum = sum + i
end
print(sum, latest[1])
