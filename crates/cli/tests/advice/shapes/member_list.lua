-- Is a user in the list? Healthy: the list has six, and a sum has to go through all that it adds.
local members, is_member, count = {}, {}, arg[1] == "healthy" and 6 or 3000
for number = 1, count do members[number], is_member[number * 7] = number * 7, true end

local function has(list, user)
  local found = false
  for i = 1, #list do -- <<
    if list[i] == user then
      found = true
      break
    end
  end
  return found
end

local function sum_of_others(list, user)
  local sum = 0
  for i = 1, #list do
    if list[i] ~= user then sum = sum + list[i] end
  end
  return sum
end

local seen, long = 0, {}
for i = 1, 3000 do long[i] = i end
for user = 1, count == 6 and 2e4 or 1e5 do
  if arg[1] == "fix" then
    seen = seen + (is_member[user] and 1 or 0)
  elseif has(members, user) then
    seen = seen + 1
  end
  if count == 6 then seen = seen + sum_of_others(long, user) end
end
print(seen)
