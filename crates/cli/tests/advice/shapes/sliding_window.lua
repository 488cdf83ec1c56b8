-- A window is moved along by hand. Healthy: the loop does other work with each item.
local window, total, head = {}, 0, 1
for i = 1, 4000 do window[i] = i end

local function slide(value)
  for i = 1, #window - 1 do -- <<
    window[i] = window[i + 1] -- <<
  end
  window[#window] = value
end

local function overwrite(value) window[head], head = value, head % #window + 1 end

local function smooth()
  for i = 1, #window - 1 do window[i] = window[i + 1] * 0.5 + 1 end
end

local step = ({ fix = overwrite, healthy = smooth })[arg[1]] or slide
for value = 1, 1e5 do
  step(value)
  total = total + window[1]
end
print(total)
