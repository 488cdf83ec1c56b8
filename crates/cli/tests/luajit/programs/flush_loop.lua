-- Returns a function that compiles 3,000 steps `count` times, with a flush after every `stride`.
local source = "local t for i = 1, 70 do " .. ("t = i "):rep(3000) .. "end"
local function churn(count, stride)
  local loops = {}
  for index = 1, stride do loops[index] = loadstring(source) end
  for index = 1, count do
    loops[(index - 1) % stride + 1]()
    if index % stride == 0 then jit.flush() end
  end
end
jit.off(churn)
return churn
