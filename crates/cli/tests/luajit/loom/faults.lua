-- luacheck: globals arg
local cases = debug.getinfo(1, "S").source:match("^@(.*)/") .. "/../events/"
local say = print
arg = nil
setmetatable(_G, { __newindex = function(_, name) error("global write: " .. name, 2) end })
local loom = require("jit.loom")
jit.off(true, true)

local function record(func)
  jit.flush()
  loom.on(true)
  func()
  return loom.off()
end

local function case(name)
  local quiet = setmetatable({ print = function() end }, { __index = _G })
  return record(setfenv(assert(loadfile(cases .. name)), quiet))
end

local traces = case("flush.lua")
assert(traces[1].ir:find("MUL") and not traces[2], "the latest trace with the number")
assert(require("jit.util").traceinfo(1), "off() flushes nothing")
assert(loom.off()[1].n.start == 1, "a second off() counts nothing twice")

local funcs
traces, funcs = case("number_reused.lua")
local reused = traces[table.maxn(traces)]
assert(table.maxn(traces) == 2 and not reused.parent and not reused.err and #reused.rec == 2)
assert(reused.aborted[1].parent == 1 and reused.aborted[1].err == "NYI: bytecode 51 (FNEW)")
local marks = 0
for _, row in ipairs(select(2, next(loom.annotated(funcs, traces)))) do
  marks = marks + (row.evt["abort: NYI: bytecode 51 (FNEW)"] or 0)
end
assert(marks == #reused.aborted, "aborted attempts are marked in the source")

funcs = select(2, case("closures.lua"))
local closures = 0
for func, entry in pairs(funcs) do
  if type(func) == "function" and entry.linedefined == 6 then closures = closures + 1 end
end
assert(closures == 1, "one closure stands for its prototype")

traces, funcs = case("chunks.lua")
local rows = loom.annotated(funcs, traces)["local s = 0\nfor i = 1, 200 do s = s + i end"]
assert(rows[#rows].src == "for i = 1, 200 do s = s + i end", "a string's source")

jit.opt.start("hotexit=250")
traces = record(loadstring("for _ = 1, 200 do for _ = 1, 100 do end end"))
assert(traces[1].exits[3] == 200 and #traces[1].evt == 102, "all exits are counted, and 100 kept")
say("passed")
