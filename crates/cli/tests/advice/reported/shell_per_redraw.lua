-- An editor lags at every key: its status line starts a shell to read an environment variable.
local fixed = arg[1] == "fix"

local function home_from_shell()
  local pipe = io.popen('printf %s "$HOME"') -- <<
  local home = pipe:read("*a")
  pipe:close()
  return home
end
local function home_from_environment() return os.getenv("HOME") or "" end
local home = fixed and home_from_environment or home_from_shell

local function highlight(n)
  for i = 1, 25000 do n = (n * 31 + i) % 65521 end
  return n
end

local total = 0
for key = 1, 2100 do total = total + highlight(key) + #home() end
print(total)
