-- Each line is matched off the front of a log. Healthy: the text is cut into large blocks.
local log = ("2026-01-01 a line of the log, as long as most are\n"):rep(3500)

local function count_by_cutting(rest)
  local count = 0
  while rest do
    rest = rest:match("^[^\n]*\n(.*)") -- <<
    count = count + 1
  end
  return count
end

local function count_by_position(text)
  local count, at = 0, 0
  while at do at, count = text:find("\n", at + 1, true), count + 1 end
  return count
end

local function count_blocks(text)
  local bytes = 0
  for first = 1, 40000 do
    local block = text:sub(first, first + 8191):upper()
    for at = 1, #block, 8 do bytes = (bytes * 31 + block:byte(at)) % 65521 end
  end
  return bytes
end

print((({ fix = count_by_position, healthy = count_blocks })[arg[1]] or count_by_cutting)(log))
