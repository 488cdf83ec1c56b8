-- Functions that share a line, in a chunk that still runs and in one that has returned.
local function first() for _ = 1, 199 do end end local function second() for _ = 1, 299 do end end
local file = assert(io.open("pair.lua", "w"))
file:write("return { third = function(a) for _ = 1, a do end end, ")
file:write("fourth = function(b) for _ = 2, b do end end }")
file:close()
local pair, vmscope = dofile("pair.lua"), require("vmscope")

vmscope.start()
first()
second()
pair.third(200)
pair.fourth(200)
assert(vmscope.stop():save("run.vmscope"))
