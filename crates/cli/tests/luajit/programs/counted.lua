local function classify(n)
  if n % 3 == 0 then return 1 end
  return 2
end
jit.on()
local total, grid = 0, { a = 1, b = 2, c = 3, d = 4 }
for i = 0, 2499 do total = total + classify(i) end
coroutine.wrap(function()
  for _ = 1, 3 do
    for key in pairs(grid) do total = total + grid[key] end
  end
  while total % 10 ~= 1 do total = total + 1 end
end)()
local meta = { __lt = function(a, b) return a[1] < b[1] end }
local four = setmetatable({ 4 }, meta)
for i = 1, 10 do if setmetatable({ i }, meta) < four then total = total + 1 end end
debug.sethook(function() end, "", 5)
for _ in pairs({ 1, 2, 3, 4, 5, 6, 7 }) do total = total + 1 end
