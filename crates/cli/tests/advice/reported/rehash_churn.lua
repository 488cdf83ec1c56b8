-- A table of open sessions stays the same size, yet one core is pinned: with the hash part
-- exactly full, nearly every new key rebuilds the whole table.
local fixed = arg[1] == "fix"
local new_table = require("table.new")
local LIVE = 4096

local function checksum(id)
  local h = id
  for i = 1, 800 do h = (h * 33 + i) % 65521 end
  return h
end

local sessions = fixed and new_table(0, 65536) or {}
local function open_session(name, value)
  sessions[name] = value -- <<
end

local total = 0
for id = 1, LIVE do open_session("s" .. id, id) end
for id = LIVE + 1, LIVE + 30000 do
  local oldest = "s" .. (id - LIVE)
  total = total + sessions[oldest]
  sessions[oldest] = nil
  open_session("s" .. id, checksum(id))
end
print(total)
