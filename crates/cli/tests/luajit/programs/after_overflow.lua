-- `unheard` is compiled after a flush, while the stack is full, and takes the number
-- and the address of `before`. Then the stack shrinks, and `after` is compiled.
local function before(n)
  local x = 0.5
  for _ = 1, n do x = x * 3.7 * (1 - x) end
end
local function unheard(n)
  local x = 0.5
  for _ = 1, n do x = x * 3.7 * (1 - x) end
end
local function after(n)
  local x = 1
  for _ = 1, n do x = x * 0.5 end
end
local function overflow() return 1 + overflow() end
jit.off(overflow)

before(200)
collectgarbage("stop")
assert(not pcall(overflow))
for _ = 1, 200 do end
jit.flush()
unheard(2e7)
collectgarbage()
after(200)
