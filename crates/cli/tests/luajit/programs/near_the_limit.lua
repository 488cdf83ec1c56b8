-- Makes the JIT start, abort, finish and flush a trace in each of the last frames of the stack.
-- `arg[1]` says where: in the "main" thread, a "coroutine", or the "handler" of an overflow.
local function new_loop() return loadstring("local x = 0 for i = 1, 200 do x = x + i end return x") end

local deepest = 0
local function descend(depth, goal, work)
  deepest = depth
  if depth == goal then return 1 + work() end
  return 1 + descend(depth + 1, goal, work)
end
-- The first event must come at the very end of the stack.
jit.off(descend)

local function try(...)
  if arg[1] == "coroutine" then return coroutine.resume(coroutine.create(descend), ...) end
  return pcall(descend, ...)
end

local function main()
  if arg[1] == "handler" then
    assert(not xpcall(descend, new_loop(), 1))
    return
  end
  assert(not try(1))
  local limit = deepest
  for spare = 1, 16 do
    -- Lets the stack shrink, so that it has to grow again.
    collectgarbage()
    collectgarbage()
    local has_looped = try(1, limit - spare, new_loop())
    local has_flushed = try(1, limit - spare, function() return jit.flush() or 0 end)
    -- In the very last frames the work itself overflows.
    assert(spare < 12 or has_looped and has_flushed)
  end
end
jit.off(main)
main()
print("survived")
