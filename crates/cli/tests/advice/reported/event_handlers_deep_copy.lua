-- Raising an event is slow: the handler list is deep-copied each time so that handlers may unsubscribe,
-- though a shallow copy is enough for that.
local fix = arg[1] == "fix"
local function deep_copy(value)
  if type(value) ~= "table" then return value end
  local out = {}
  for k, v in pairs(value) do out[k] = deep_copy(v) end
  return out
end
local score = 0
local function on_damage(handler, event)
  for _, limit in ipairs(handler.filter.thresholds) do
    if event.damage > limit then score = score + math.log(event.damage - limit + 1) end
  end
end
local handlers = {}
for i = 1, 24 do
  handlers[i] = { name = "mod" .. i, call = on_damage, filter = { force = "north", thresholds = { i, 2 * i, 3 * i } } }
end
local function raise(event)
  local snapshot
  if fix then
    snapshot = { unpack(handlers) }
  else
    snapshot = deep_copy(handlers) -- <<
  end
  for i = 1, #snapshot do snapshot[i]:call(event) end
end
for tick = 1, 38000 do raise({ tick = tick, damage = tick % 90 }) end
print(math.floor(score))
