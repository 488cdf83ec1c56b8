-- Exits never get a side trace, so each is reported, up to the very end of the stack.
jit.opt.start("hotexit=100000")
for locals = 0, 40, 2 do
  for _, work in ipairs({ "local s = 1", "local s = 0 for i = 1, 3 do s = s + i end" }) do
    local body = ("local v = n "):rep(locals) .. work .. " return s + f(n + 1)"
    local f = loadstring("local f; function f(n) " .. body .. " end return f")()
    assert(not pcall(f, 1) and not coroutine.resume(coroutine.create(f), 1))
    jit.flush()
    collectgarbage()
  end
end
print("survived")
