-- Prints its process id, then carries out each line of standard input and answers it.
local ffi = require "ffi"
ffi.cdef [[
int getpid(void);
int fork(void);
int setsid(void);
int setuid(unsigned);
int sigprocmask(int, const uint64_t *, uint64_t *);
int sigwaitinfo(const uint64_t *, void *);
char *program_invocation_name;
]]
local C = ffi.C
local SIG_BLOCK = 0
local signals = ffi.new("uint64_t[16]")
local orders = {}

local function busy_loop(name)
  local source = [[
    local stop, sum = os.clock() + ..., 0
    while os.clock() < stop do
      for i = 1, 1e5 do sum = sum + i % 7 end
    end
  ]]
  return assert(loadstring(source, "=" .. name))
end
local loops = {}

-- Uses CPU time in a chunk of this name, which is compiled the first time.
function orders.spin(name, seconds)
  loops[name] = loops[name] or busy_loop(name)
  loops[name](tonumber(seconds))
end

function orders.flush()
  jit.flush()
end

-- A loop that makes a closure cannot be compiled.
function orders.abort()
  local last
  for i = 1, 1e4 do
    last = function() return i end
  end
  return last()
end

function orders.say(text)
  io.stderr:write(text, "\n")
end

function orders.exit(status)
  os.exit(tonumber(status))
end

-- Holds back these signals, so that each can be taken by `signal`.
function orders.block(...)
  for _, number in ipairs { ... } do
    signals[0] = signals[0] + 2 ^ (tonumber(number) - 1)
  end
  C.sigprocmask(SIG_BLOCK, signals, nil)
end

function orders.signal()
  local number
  repeat
    number = C.sigwaitinfo(signals, nil)
  until number > 0
  return number
end

function orders.daemonize()
  if C.fork() ~= 0 then os.exit(7) end
  C.setsid()
  return C.getpid()
end

-- Writes over the start of its command line, as nginx's workers do.
function orders.retitle(title)
  ffi.copy(C.program_invocation_name, title)
end

function orders.become(user)
  C.setuid(tonumber(user))
end

function orders.run(...)
  return os.execute(table.concat({ ... }, " "))
end

function orders.getenv(name)
  return os.getenv(name)
end

io.stdout:setvbuf "line"
print(C.getpid())
for line in io.lines() do
  local words = {}
  for word in line:gmatch "%S+" do words[#words + 1] = word end
  print(orders[words[1]](unpack(words, 2)) or "ok")
end
