-- Splitting short header values on commas shows up in every request, and stops the JIT each time.
local fixed = arg[1] == "fix"

local function widest_by_pattern(value)
  local widest = 0
  for item in value:gmatch("[^,]+") do -- <<
    widest = math.max(widest, #item)
  end
  return widest
end
local function widest_by_find(value)
  local widest, at = 0, 1
  while at <= #value do
    local stop = value:find(",", at, true) or #value + 1
    widest = math.max(widest, #value:sub(at, stop - 1))
    at = stop + 1
  end
  return widest
end
local widest = fixed and widest_by_find or widest_by_pattern

local function cache_slot(n)
  for i = 1, 12 do n = (n * 31 + i) % 65521 end
  return n
end

local values = { "public,max-age=60,immutable,no-transform", "gzip,br,deflate,zstd,identity", "en,de,fr,nl,pt,es" }
local total = 0
for n = 1, 2e6 do total = total + widest(values[n % 3 + 1]) + cache_slot(n) end
print(total)
