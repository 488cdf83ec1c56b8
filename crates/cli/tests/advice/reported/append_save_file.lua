-- A game server stutters whenever it saves its accounts: the file's text is grown one line at a time.
local fixed = arg[1] == "fix"

local accounts = {}
for i = 1, 6000 do accounts["player" .. i] = { token = ("%08x"):format(i * 40503), rights = "build,chat" } end

local function save_growing()
  local text = ""
  for name, account in pairs(accounts) do
    text = text .. name .. ":" .. account.token .. ":" .. account.rights .. "\n" -- <<
  end
  return text
end
local function save_joined()
  local lines = {}
  for name, account in pairs(accounts) do
    lines[#lines + 1] = name .. ":" .. account.token .. ":" .. account.rights .. "\n"
  end
  return (table.concat(lines))
end
local save = fixed and save_joined or save_growing

local function tick(n)
  local h = n
  for i = 1, 2e6 do h = (h * 31 + i) % 65521 end
  return h
end

local total = 0
for n = 1, 12 do total = total + tick(n) + #save() end
print(total)
