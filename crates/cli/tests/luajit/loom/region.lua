local vmscope = require("vmscope")

local function work(rounds)
  local x = 0.5
  for _ = 1, rounds do x = x * 3.7 * (1 - x) end
  return rounds, x
end

local function outside()
  for _ = 1, 1e6 do end
end

---@param path string
---@param pause? function may yield
return function(path, pause)
  outside()
  assert(not pcall(vmscope.stop))
  vmscope.start()
  vmscope.stop()
  vmscope.start()
  assert(not pcall(vmscope.start))
  for _ = 1, 20 do
    assert(vmscope.zone("update", work, 1e6) == 1e6)
    assert(vmscope.zone("draw", work, 3e6) == 3e6)
    if pause then vmscope.zone("pause", pause) end
  end
  assert(select(2, pcall(vmscope.zone, "failing", error, "kept", 0)) == "kept")
  local recording = vmscope.stop()
  outside()
  assert(recording:save(path) and recording:save(path .. ".html"))
  assert(select(2, recording:save(path .. "/below")):find("Not a directory"))
end
