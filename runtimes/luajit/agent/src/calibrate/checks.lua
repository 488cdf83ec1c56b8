-- Runs in a scratch state. It puts the VM into known situations, where `check` finds and proves
-- the agent's offsets, and returns what only Lua code can find out about the build.
local check, may_compile = ...
local has_util, util = pcall(require, "jit.util")
local has_jit = jit.opt ~= nil and has_util and jit.status()

local can_compile = has_jit and may_compile == 1

local function sample(first, second)
  return first + 1.5, second.key
end

---@return string # lines of `id name`, from live functions: a `jit.vmdef` may be another build's
local function builtin_names()
  local lines = {}
  local function add(name, value)
    local id = type(value) == "function" and check("builtin", value)
    if id then lines[#lines + 1] = id .. " " .. name end
  end
  local function add_all(prefix, library)
    for name, value in pairs(library or {}) do add(prefix .. name, value) end
  end
  local function optional(name)
    local found, module = pcall(require, name)
    return found and module or nil
  end

  add_all("", _G)
  for _, name in ipairs({
    "coroutine", "math", "bit", "string", "table", "io", "os", "debug", "jit",
    "jit.opt", "jit.util", "jit.profile", "ffi", "string.buffer",
  }) do
    add_all(name == "string.buffer" and "buffer." or name .. ".", optional(name))
  end
  for name in pairs(package.preload) do add(name, optional(name)) end
  add("ipairs_aux", (ipairs({})))
  add("string.gmatch_aux", string.gmatch("", ""))
  add("coroutine.wrap_aux", coroutine.wrap(sample))
  add_all("io.method.", getmetatable(io.stdout))
  local ffi, buffer = optional("ffi"), optional("string.buffer")
  if ffi then
    add_all("ffi.meta.", debug.getmetatable(ffi.new("int")))
    add_all("ffi.clib.", debug.getmetatable(ffi.C))
    add("ffi.callback.free", ffi.cast("void (*)(void)", 0).free)
    add("ffi.callback.set", ffi.cast("void (*)(void)", 0).set)
  end
  if buffer then add_all("buffer.method.", debug.getmetatable(buffer.new())) end
  return table.concat(lines, "\n")
end

---@return integer last_opcode the highest IR opcode of a trace that passes arguments to a helper
local function check_jit()
  jit.opt.start("maxtrace=1234", "maxrecord=4321", "hotloop=1", "maxmcode=789")
  jit.on()
  local function on_record() check("record") end
  local function on_exit(trace, exit) check("exit", trace, exit) end
  jit.attach(on_record, "record")
  jit.attach(on_exit, "texit")
  check("attached", false)
  local sum = 0
  for i = 1, 20 do sum = sum + math.atan2(i, sum) end
  jit.attach(on_record)
  jit.attach(on_exit)
  check("on")
  jit.off()
  check("off")

  local info = util.traceinfo(1)
  local code, address, loop = util.tracemc(1)
  local last = util.tracesnap(1, info.nexit - 1)
  ---@diagnostic disable-next-line: redundant-parameter
  local stub = util.traceexitstub(0) or util.traceexitstub(1, 0)
  check("trace", address, #code, loop, info.nins, info.nk, info.nexit, info.link, last[0], last[1],
    stub, jit.security and jit.security("mcode") or 1)
  local last_opcode = 0
  for reference = 1, info.nins do
    last_opcode = math.max(last_opcode, bit.rshift(select(2, util.traceir(1, reference)), 8))
  end
  for index = 0, math.huge do
    local helper = util.ircalladdr(index)
    if not helper then break end
    check("helper", helper)
  end
  return last_opcode
end

---Provokes an abort with no Lua function on the stack. Old builds look for one without end, unless
---the coroutine passes for one. Then they give that as the function, so no collector may run.
local function check_abort()
  local function on_trace(event, _, func)
    if event == "abort" then check("abort", func) end
  end
  local function tail_call() return math.abs(1) end
  collectgarbage("stop")
  jit.off(true)
  jit.on()
  jit.attach(on_trace, "trace")
  for _ = 1, 4 do
    local coro = coroutine.create(tail_call)
    check("disguise", coro)
    coroutine.resume(coro)
  end
  jit.attach(on_trace)
  jit.off()
end

if has_jit then jit.off() end
check("objects", sample, { key = sample }, debug.getinfo(sample, "S").linedefined)
coroutine.wrap(function() check("coroutine") end)()
local names = builtin_names()
local compiled, last_opcode = false, 0
if can_compile then compiled, last_opcode = pcall(check_jit) end
if compiled then pcall(check_abort) end
return jit.version, names, compiled and last_opcode or 0, can_compile and 1 or 0
