-- Each token gets its methods from a metatable of its own. Healthy: only the lexer does.
local Token = {}
function Token:width() return self.last - self.first + 1 end
local shared = { __index = Token }

local function new_token(first, last)
  local token = { first = first, last = last }
  if arg[1] then return (setmetatable(token, shared)) end
  local own = { __index = Token, __len = Token.width } -- <<
  setmetatable(token, own) -- <<
  return token
end

local function new_lexer() return (setmetatable({ first = 0, last = 0 }, { __index = Token })) end

local function advance(state)
  for _ = 1, arg[1] == "healthy" and 300 or 1 do state = (state * 31 + 7) % 65521 end
  return state
end

local recent, total = {}, new_lexer():width()
for number = 1, arg[1] == "healthy" and 2e5 or 3e6 do
  recent[number % 64 + 1] = new_token(number, number + 2)
  total = advance(total + recent[number % 64 + 1]:width())
end
print(total)
