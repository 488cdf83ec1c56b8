-- The settings are read from their file for each message. Healthy: each of many files is read once.
local path = os.tmpname()
local function write(name, version)
  local file = assert(io.open(name, "w"))
  file:write("return { version = ", version, ",\n", ("{ name = 'route', weight = 1.5 },\n"):rep(300), "}")
  file:close()
end

local function read_settings(name)
  local settings = dofile(name) -- <<
  return settings
end

local total, kept = 0, nil
write(path, 0)
for message = 1, arg[1] == "healthy" and 900 or 2500 do
  if arg[1] == "healthy" then write(path, message) end
  kept = arg[1] == "fix" and kept or read_settings(path)
  for step = 1, arg[1] == "healthy" and 40000 or 1 do total = (total * 31 + #kept + step) % 65521 end
end
os.remove(path)
print(total)
