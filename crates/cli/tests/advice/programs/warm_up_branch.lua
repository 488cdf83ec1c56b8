-- The loop is compiled while its window is still filling, which never happens again.
local function smooth(samples, window, filled)
  local sum, i = 0, 0
  while i < samples do -- <<
    i = i + 1
    if filled < #window then
      filled = filled + 1
    else
      sum = sum * 0.5 + window[i % #window + 1]
    end
  end
  return sum
end

local window = {}
for i = 1, 500 do window[i] = i end
print(smooth(1e7, window, arg[1] == "fix" and #window or 0))
