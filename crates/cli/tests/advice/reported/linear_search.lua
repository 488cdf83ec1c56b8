-- Start-up slows down with every binding that is registered: each one is checked against all before it.
local fixed = arg[1] == "fix"
local bindings, by_id = {}, {}

local function known_by_scan(id)
  for _, binding in ipairs(bindings) do -- <<
    if binding.id == id then return true end
  end
  return false
end
local function known_by_key(id) return by_id[id] ~= nil end
local known = fixed and known_by_key or known_by_scan

local function compile_keys(n)
  local h = n
  for i = 1, 1000 do h = (h * 31 + i) % 65521 end
  return h
end

local total = 0
for n = 1, 30000 do
  local id = "action" .. n % 27000
  if not known(id) then
    local binding = { id = id, keys = compile_keys(n) }
    bindings[#bindings + 1], by_id[id] = binding, binding
    total = total + binding.keys
  end
end
print(#bindings, total)
