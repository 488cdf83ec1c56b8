-- A tracer that is off gets a line for each packet. Healthy: it is on, and keeps the line.
local Tracer = { is_on = arg[1] == "healthy", lines = {} }

function Tracer:note(level, line)
  if not self.is_on then return end
  self.lines[level] = line
end

local function forward(packet)
  if arg[1] ~= "fix" or Tracer.is_on then
    Tracer:note(2, table.concat({ "packet", packet % 100, "of", packet % 7 }, " ")) -- <<
  end
  for _ = 1, Tracer.is_on and 400 or 1 do packet = (packet * 31 + 7) % 65521 end
  return packet
end

local total = 0
for packet = 1, Tracer.is_on and 1e5 or 2e6 do total = total + forward(packet) end
print(total)
