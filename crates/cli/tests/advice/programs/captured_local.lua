-- The closure is never created, but every return of `scale` has to close `factor`.
local deferred = {}
local function defer(value, factor)
  deferred[#deferred + 1] = function() return value * factor end
end
local function scale(value, factor)
  if value < 0 then
    deferred[#deferred + 1] = function() return value * factor end -- <<
  end
  return value * factor
end
local function scale_fixed(value, factor)
  if value < 0 then defer(value, factor) end
  return value * factor
end

local apply = arg[1] == "fix" and scale_fixed or scale
local total, i = 0, 0
while i < 6e6 do
  i = i + 1
  total = total + apply(i, 3)
end
print(total, #deferred)
