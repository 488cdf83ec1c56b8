-- Places are sorted by a distance that is worked out at each comparison. Healthy: by a small helper.
local places = {}
for i = 1, 30000 do places[i] = { north = i * 7919 % 9001 / 1e4, east = i * 104729 % 9973 / 1e4 } end

local function distance(place)
  local along, across = math.sin(place.north / 2), math.sin(place.east / 2)
  return 2 * math.asin(math.sqrt(along * along + math.cos(place.north) * across * across))
end

local function is_nearer(one, other)
  return distance(one) < distance(other) -- <<
end

local function is_before(one, other) return one < other end

for _, place in ipairs(places) do place.distance = distance(place) end
local comparators = {
  fix = function(one, other) return one.distance < other.distance end,
  healthy = function(one, other) return (is_before(one.distance, other.distance)) end,
}
for _ = 1, 4 do
  for i = #places, 2, -1 do
    local j = i * 7919 % (i - 1) + 1
    places[i], places[j] = places[j], places[i]
  end
  table.sort(places, comparators[arg[1]] or is_nearer)
end
