local ffi = require("ffi")
ffi.cdef([[
int setitimer(int, const long *, void *);
int sigprocmask(int, const uint64_t *, void *);
int sigpending(uint64_t *);
]])

local function work()
  local stop, x = os.clock() + 0.15, 0.5
  while os.clock() < stop do
    for _ = 1, 1000 do x = x * 3.7 * (1 - x) end
  end
end

local function with_jit_profile()
  local profile, calls = require("jit.profile"), 0
  profile.start("li1", function() calls = calls + 1 end)
  work()
  profile.stop()
  return calls > 5
end

local function with_hook()
  local calls = 0
  debug.sethook(function() calls = calls + 1 end, "l", 100)
  work()
  debug.sethook()
  return calls > 5
end

local function with_sigprof()
  local SIGPROF, PROFILING_TIMER = 27, 2
  local signals = ffi.new("uint64_t[16]", { 2 ^ (SIGPROF - 1), 0 })
  ffi.C.sigprocmask(0, signals, nil)
  ffi.C.setitimer(PROFILING_TIMER, ffi.new("long[4]", 0, 0, 0, 50000), nil)
  work()
  ffi.C.sigpending(signals)
  return signals[0] == 2 ^ (SIGPROF - 1)
end

local function detached()
  local events = 0
  local function listener() events = events + 1 end
  jit.attach(listener, "trace")
  jit.flush()
  jit.attach(listener)
  jit.flush()
  return events == 1 and not pcall(jit.attach, 1)
end

print("jit.profile", with_jit_profile())
print("debug.sethook", with_hook())
print("SIGPROF", with_sigprof())
print("detached", detached())
