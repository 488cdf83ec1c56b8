-- A tile map gets very slow as it grows: each cell is looked up by a key made as "x,y".
local fixed = arg[1] == "fix"
local SIZE = 500

local function text_key(x, y)
  return x .. "," .. y -- <<
end
local function number_key(x, y) return y * (SIZE + 2) + x end
local key = fixed and number_key or text_key

local function noise(x, y)
  local h = x * 131 + y
  for i = 1, 80 do h = (h * 31 + i) % 65521 end
  return h % 4
end

local cells = {}
for y = 1, SIZE do
  for x = 1, SIZE do cells[key(x, y)] = noise(x, y) end
end
local total = 0
for _ = 1, 8 do
  for y = 2, SIZE - 1 do
    for x = 2, SIZE - 1 do
      total = total + cells[key(x - 1, y)] + cells[key(x + 1, y)] + cells[key(x, y + 1)]
    end
  end
end
print(total)
