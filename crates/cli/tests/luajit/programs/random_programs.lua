-- Makes programs from a seed and runs them. Each counts how often it reaches every loop and `if`
-- and how often it enters the body. Collected programs leave their addresses to later ones.
math.randomseed(tonumber(arg[1]))
local random = math.random

local function generate()
  local lines, claims = { "local reached, entered, draw = ..." }, {}
  local function block(depth, in_loop)
    for _ = 1, random(1, 3) do
      local id, limit = #claims + 1, random(0, 4)
      local forms = {
        { "if", ("if draw() < %d then"):format(limit), "end" },
        { "loop", ("for _ = 1, draw() %% %d do"):format(limit + 1), "end" },
        { "loop", "for _ in pairs({ a = 1, b = 2, draw() }) do", "end" },
        { "loop", "for _ in ipairs({ 1, draw() }) do", "end" },
        { "loop", "while draw() < 3 do", "end" },
        { "loop", "repeat", "until draw() < 3" },
      }
      local kind, head, tail = unpack(forms[random(#forms)])
      lines[#lines + 1] = ("reached[%d] = (reached[%d] or 0) + 1"):format(id, id)
      lines[#lines + 1] = head
      claims[id] = { kind = kind, line = #lines }
      lines[#lines + 1] = ("entered[%d] = (entered[%d] or 0) + 1"):format(id, id)
      if depth < 3 then block(depth + 1, in_loop or kind == "loop") end
      if kind == "if" and in_loop and random(3) == 1 then lines[#lines + 1] = "break" end
      lines[#lines + 1] = tail
    end
  end
  block(1, false)
  return table.concat(lines, "\n"), claims
end

for number = 1, 20 do
  local text, claims = generate()
  local reached, entered = {}, {}
  assert(loadstring(text, "=program " .. number))(reached, entered, function() return random(0, 4) end)
  for id, claim in ipairs(claims) do
    print(claim.kind, "program " .. number, claim.line, reached[id] or 0, entered[id] or 0)
  end
  collectgarbage()
end
