jit.off(true, true)

local iterators = {}

---Like `ipairs`, up to `table.maxn`, skipping holes.
---@param list table
---@param start? integer
---@return function, table, integer
function iterators.allipairs(list, start)
  local last = table.maxn(list)
  local function following(_, index)
    for later = index + 1, last do
      if list[later] ~= nil then return later, list[later] end
    end
  end
  return following, list, (start or 1) - 1
end

local function comes_first(one, other)
  local one_is_number, other_is_number = type(one) == "number", type(other) == "number"
  if one_is_number ~= other_is_number then return one_is_number end
  if one_is_number then return one < other end
  return tostring(one) < tostring(other)
end

---Pairs by sorted key, numbers first.
---@param map table
---@param empty? any yielded once for an empty table
---@return function
function iterators.sortedpairs(map, empty)
  local keys, position = {}, 0
  for key in pairs(map) do keys[#keys + 1] = key end
  table.sort(keys, comes_first)
  if #keys == 0 then keys[1] = empty end
  return function()
    position = position + 1
    local key = keys[position]
    if key ~= nil then return key, map[key] end
  end
end

return iterators
