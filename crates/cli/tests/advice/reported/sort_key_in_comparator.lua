-- Listing a big folder in natural order is slow: both names are rewritten at every comparison.
local fixed = arg[1] == "fix"

local function pad(digits) return ("0"):rep(8 - #digits) .. digits end
local function natural_key(name) return (name:lower():gsub("%d+", pad)) end

local function by_name(a, b)
  return natural_key(a.name) < natural_key(b.name) -- <<
end
local function by_key(a, b) return a.key < b.key end

local function thumbnail(seed)
  local h = seed
  for i = 1, 600 do h = (h * 31 + i) % 65521 end
  return h
end

local files, total = {}, 0
for i = 1, 40000 do
  files[i] = { name = ("Scan %d page %d.png"):format(i * 7919 % 1009, i), preview = thumbnail(i) }
end
if fixed then
  for _, file in ipairs(files) do file.key = natural_key(file.name) end
end
table.sort(files, fixed and by_key or by_name)
for i, file in ipairs(files) do total = (total + i * file.preview) % 1000003 end
print(total)
