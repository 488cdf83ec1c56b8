-- Errors unwind through C frames, the agent's among them, and through compiled code.
local caught = 0
for round = 1, 3e4 do
  local chunk = loadstring(round % 2 == 0 and "error('raised')" or "not Lua")
  local read = load(function() error("in the reader") end)
  local sorted = pcall(table.sort, { 1, 2, 3 }, error)
  if not (chunk and pcall(chunk)) and not read and not sorted then caught = caught + 1 end
end
print(caught)
