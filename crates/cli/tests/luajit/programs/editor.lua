-- luacheck: read globals vim
local home = arg[1]
local cached = #vim.fn.glob(home .. "/nvim/luac/*service*") > 0
vim.loader.enable()
vim.opt.runtimepath:append(home)

local function in_editor()
  require("service").respond(1e7)
  local numbers = {}
  for i = 1, 1e4 do numbers[i] = i / 7 end
  for _ = 1, 20 do vim.json.encode(numbers) end
end
in_editor()

vim.uv.new_thread(function()
  local function in_thread()
    local x = 0.5
    for _ = 1, 2e7 do x = x * 3.7 * (1 - x) end
    return x
  end
  assert(in_thread() > 0)
end):join()

local child = vim.fn.jobstart({ vim.v.progpath, "--clean", "--embed", "--headless" }, { rpc = true })
vim.rpcrequest(child, "nvim_exec_lua", [[
  local function in_child()
    local x = 0.5
    for _ = 1, 2e7 do x = x * 3.7 * (1 - x) end
    return x
  end
  assert(in_child() > 0)
]], {})
vim.rpcnotify(child, "nvim_command", "quitall")
vim.fn.jobwait({ child })
io.write("cached: ", tostring(cached), "\n")
