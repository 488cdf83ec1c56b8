-- A service that never forgets a session. Each request makes far more garbage than that.
local leaky = {}
local sessions, recent = {}, {}

local function render(id)
  local rows = {}
  for row = 1, 250 do rows[row] = { id = id, row = row } end
  return rows
end

local function remember(id)
  sessions[#sessions + 1] = { id, id, id, id, id, id, id, id, id, id, id, id, id, id, id, id }
end

function leaky.render(id)
  recent[id % 4] = render(id)
end

function leaky.handle(id)
  leaky.render(id)
  remember(id)
end

return leaky
