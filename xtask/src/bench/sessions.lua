-- Keeps a session for each request, and with the argument `fix` lets go of it at the end.
local sessions, is_fixed = {}, arg[1] == "fix"

for request = 1, 1.5e6 do
  local id = "session " .. request
  sessions[id] = { user = request % 1000, roles = { "reader" } }
  if is_fixed then sessions[id] = nil end
end
return sessions
