-- Leaves a trace in every frame, so that for some sizes of frame it is the VM's preparation of
-- the event that grows the stack to its full size.
jit.opt.start("hotexit=100000")
for locals = 60, 120 do
  local body = ("local v = n "):rep(locals) .. "for _ = 1, 3 do end return 1 + f(n + 1)"
  local f = loadstring("local f; function f(n) " .. body .. " end return f")()
  assert(not coroutine.resume(coroutine.create(f), 1))
  jit.flush()
  collectgarbage()
  collectgarbage()
end
print("survived")
