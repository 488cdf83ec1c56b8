-- A stack VM that runs one loop until its gas is spent. Its arguments are a rule, and `fix`.
local rule, is_fixed = arg[1], arg[2] == "fix"
local stack, top, variables, words = {}, 0, { 1, 2 }, 400

local handlers = {
  LOAD = function(slot) top = top + 1; stack[top] = variables[slot] end,
  LOAD_LOAD = function(first, second)
    top = top + 2
    stack[top - 1], stack[top] = variables[first], variables[second]
  end,
  ADD = function() top = top - 1; stack[top] = (stack[top] + stack[top + 1]) % 1000 end,
  STORE = function(slot) variables[slot] = stack[top]; top = top - 1 end,
  HASH = function()
    for word = 1, words do stack[top] = (stack[top] * 31 + word) % 65521 end
  end,
}
local prices = { LOAD = 3, LOAD_LOAD = 6, ADD = 3, STORE = 3, HASH = is_fixed and 30 + words or 30 }

local code, gas = { { "LOAD", 1 }, { "LOAD", 2 }, { "ADD" }, { "STORE", 1 } }, 3e7
if rule == "underpriced-opcode" then
  code, gas = { { "LOAD", 1 }, { "HASH" }, { "STORE", 1 } }, 3e6
elseif is_fixed then
  code = { { "LOAD_LOAD", 1, 2 }, { "ADD" }, { "STORE", 1 } }
end

while gas > 0 do
  for pc = 1, #code do
    local instruction = code[pc]
    gas = gas - prices[instruction[1]]
    handlers[instruction[1]](instruction[2], instruction[3])
  end
end
