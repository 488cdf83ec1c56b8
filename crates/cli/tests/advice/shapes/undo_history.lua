-- The newest change goes to the front of a long history. Healthy: the history is five long.
local most = arg[1] == "healthy" and 5 or math.huge
local history = {}

local function remember(change)
  if arg[1] then
    history[#history + 1] = change
  else
    table.insert(history, 1, change) -- <<
  end
  if #history > most then table.remove(history, 1) end
end

for change = 1, most == 5 and 1e7 or 25000 do remember(change) end
print(#history)
