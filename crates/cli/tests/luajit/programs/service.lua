local M = {}

local function checksum(rounds)
  local sum = 0
  for i = 1, rounds do sum = (sum * 31 + i) % 65521 end
  return sum
end

function M.respond(rounds)
  return "checksum " .. checksum(rounds)
end

return M
