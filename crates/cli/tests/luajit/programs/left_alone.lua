-- Runs until the VM is as in a plain run, and describes it. Its arguments say what it does first.
local ffi, util = require("ffi"), require("jit.util")
local wanted = {}
for _, word in ipairs(arg) do wanted[word] = true end

local saved_attach, heard = jit.attach, 0
local function listener() heard = heard + 1 end
if wanted.listens then jit.attach(listener, "trace") end
if wanted.off then jit.off() end

local function branchy(count)
  local sum = 0
  for i = 1, count do sum = sum + (i % 3 == 0 and #{} or i % 7) end
  return sum
end

ffi.cdef([[
  typedef struct { const char *file; void *base; const char *symbol; void *address; } place;
  int dladdr(void *, place *);
  void *lua_getallocf(void *, void **);
]])
local function is_vmscopes(address)
  local place = ffi.new("place")
  return ffi.C.dladdr(address, place) ~= 0 and ffi.string(place.file):find("libvmscope") ~= nil
end

local function allocator()
  local thread = tonumber(tostring(coroutine.create(print)):match("0x%x+"))
  return ffi.C.lua_getallocf(ffi.cast("void *", thread), nil)
end

-- A thunk starts with `stp x0, x1, [sp, #-16]!`, and an exit stub jumps to it.
local function has_arm64_thunks()
  for trace = 1, 20 do
    local info = util.traceinfo(trace)
    for exit = 0, info and info.nexit - 1 or -1 do
      local stub = ffi.cast("const uint32_t *", util.traceexitstub(trace, exit))
      if stub[bit.arshift(bit.lshift(stub[0], 6), 6)] == 0xa9bf07e0 then return true end
    end
  end
  return false
end

-- A thunk starts with `inc qword [rip + N]`.
local function has_thunks()
  if jit.arch == "arm64" then return has_arm64_thunks() end
  -- Bytes that only look like a jump lead anywhere.
  local memory = assert(io.open("/proc/self/mem"))
  memory:setvbuf("no")
  for trace = 1, 20 do
    local code, address = util.tracemc(trace)
    for at in (code or ""):gmatch("\15[\128-\143]....()") do
      local distance = ffi.cast("const int32_t *", code:sub(at - 4, at - 1))[0]
      local target = address + at - 1 + distance
      local is_near = math.abs(distance) > 2 ^ 16 and math.abs(distance) < 2 ^ 30
      if is_near and memory:seek("set", target) and memory:read(3) == "\72\255\5" then return true end
    end
  end
  return false
end

branchy(1e6)
print("ready")
io.stdout:flush()
local patience = os.clock() + 20
while util.funcinfo(jit.attach).ffid == nil and os.clock() < patience do branchy(1e5) end

local listeners = {}
for _, value in pairs(debug.getregistry()._VMEVENTS or {}) do
  listeners[#listeners + 1] = value == listener and "own" or type(value)
end
print("listeners: " .. table.concat(listeners, " "))
print("built-ins", util.funcinfo(jit.attach).ffid ~= nil, util.funcinfo(debug.sethook).ffid ~= nil)
print("allocator", is_vmscopes(allocator()), "thunks", has_thunks(), "hook", debug.gethook())

jit.flush()
heard = 0
branchy(1e5)
print("jit", (jit.status()), "compiles", util.traceinfo(1) ~= nil, "heard", heard > 0)
saved_attach(listener)
print("detached", next(debug.getregistry()._VMEVENTS or {}) == nil)
