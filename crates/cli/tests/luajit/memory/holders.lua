-- Plants about a megabyte in each kind of holder, prints the VM's own figure, and waits.
local ffi = require("ffi")
local gateway = require("gateway")
local serial = 0

local function secret()
  serial = serial + 1
  return ("SECRET %06d"):format(serial) .. ("x"):rep(1000)
end

local function megabyte()
  local list = {}
  for i = 1, 1000 do list[i] = secret() end
  return list
end

local function plant()
  hoard = megabyte()
  for i = 1, 1000 do gateway.remember("user:" .. i, secret()) end
  debug.getregistry().pinned = megabyte()
  worker = coroutine.create(function(...)
    local backlog = megabyte()
    pcall(coroutine.yield, ...)
    return backlog
  end)
  coroutine.resume(worker, 1, 2)
  sessions = { ["SECRET-token-of-thirty-two-bytes"] = megabyte(), ["short key"] = megabyte() }
  buffers = { ffi.new("char[?]", 2 ^ 20), ffi.new("double[65536]"), io.tmpfile() }
  snippets = {}
  for i = 1, 1000 do snippets[i] = loadstring("return '" .. secret() .. "'") end
  for _ = 1, 20000 do chain = { next = chain } end
  numbers = {}
  for i = 1, 5000 do numbers[-i] = i end
  crowd = { favourite = megabyte() }
  for i = 1, 100 do crowd["member" .. i] = {} end
  -- A value that refers to its weak key is never collected.
  local key = {}
  cycles = setmetatable({ [key] = { key, megabyte() } }, { __mode = "k" })
end

local function drop()
  weak = setmetatable({ megabyte(), hoard }, { __mode = "v" })
  orphans = setmetatable({ [{}] = megabyte() }, { __mode = "k" })
  megabyte()
end

plant()
jit.flush()
collectgarbage()
collectgarbage()
collectgarbage("stop")
coroutine.wrap(drop)()
function spin() for _ = 1, 1e4 do serial = serial + 1 end end
spin()
local own = megabyte()
io.write(collectgarbage("count") * 1024, "\n")
io.flush()
io.read()
io.write(#own, " ", select(2, coroutine.resume(worker))[1000]:sub(1, 6), "\n")
