-- A shell makes sure of a folder before each record. Healthy: one command runs once, and takes long.
local function make_folder()
  os.execute("test -d .") -- <<
end

local total = 0
if arg[1] == "healthy" then os.execute("sleep 0.2") end
for record = 1, 3600 do
  if not arg[1] or record == 1 then make_folder() end
  for step = 1, 3000 do total = (total * 31 + step) % 65521 end
end
print(total)
