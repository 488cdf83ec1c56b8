local loom = require("jit.loom")
local util = require("jit.util")

local function nested()
  for _ = 1, 100 do
    for _ = 1, 100 do end
  end
end

local function positive(n) return n > 0 end
local function calling()
  local count = 0
  for i = 1, 200 do
    if positive(math.abs(i)) then count = count + 1 end
  end
  -- Five
  -- lines
  -- without
  -- any
  -- code.
  return count, function() end
end

local function stitching()
  for _ = 1, 200 do local _ = os.time() + math.random() end
end

local function aborting()
  for i = 1, 100 do local _ = function() return i end end
end

local function earlier(limit)
  for i = 1, limit do
    if i > 300 then math.randomseed(i) end
  end
end

jit.off(true)
local function same(found, expected)
  if found ~= expected then error(("%q is not %q"):format(tostring(found), tostring(expected)), 2) end
end
local function has(text, pattern)
  if not text:find(pattern) then error(("no %q in:\n%s"):format(pattern, text), 2) end
end

jit.off(same)
jit.off(has)

jit.flush()
loom.on()
nested()
calling()
local traces, funcs = loom.off()
local inner, side, third = traces[1], traces[2], traces[3]
for _, field in ipairs({ "link", "linktype", "nexit", "nins", "nk" }) do
  same(inner.info[field], util.traceinfo(1)[field])
end
has(inner.ir, "^%.%.%.%. " .. (" "):rep(13) .. "SNAP   #0   %[ %-%-%-%- ")
has(inner.ir, "\n0001 %w%w%w      int SLOAD  #%d+ +C?I\n")
has(inner.snap, "^%-%-%-%- TRACE 1 snapshots\n#0   0001 %[ %-%-%-%- ")
has(inner.mcode, "\n%->LOOP:\n")
has(inner.mcode, "\t%->1\n")
has(inner.mcode, "\t%->Trace #2 %(exit 1/3%)\n")
has(side.mcode, "\t%->Trace #1\n")
same(inner.tracelabel, " loop\n")
same(side.tracelabel, "(1/3)  -> 1\n")
same(side.parent .. "/" .. side.p_exit, "1/3")
same(inner.parent or inner.err or inner.otr or inner.oex, nil)
for name, count in pairs({ trace = 2, start = 1, stop = 1, abort = 0, flush = 0, record = 1 }) do
  same(inner.n[name], count)
end
same(inner.exits[3], 10)
same(inner.n.texit, #inner.evt - 2)
same(inner.rec[1][1], nested)
has(inner.rec[1][3], "^0009  FORL +%d => 0009$")
same(inner.evt[1][1] .. inner.evt[1][3] .. inner.evt[2][1], "start9stop")
same(inner.evt[2][2], nested)
same(table.concat(inner.evt[3], " ", 1, 4) .. " " .. #inner.evt[3], jit.arch == "arm64" and "exit 3 32 32 68" or "exit 3 16 16 36")

local texts, builtin = {}, nil
for index, step in ipairs(third.rec) do
  texts[index], builtin = step[3], step[2] == -1 and step[1] or builtin
end
same(builtin, math.abs)
has(table.concat(texts, "\n"), "\n0000  %. FUNCC\n.*\n0002  %. IS%u+ [^\n]*\n0003  %. JMP ")

same(funcs[calling].func, calling)
same(funcs[calling].linedefined, 11)
same(funcs[calling].bytecode[1][1], 12)
same(funcs[calling].bytecode[1][2], "0001    KSHORT   0   0")
has(funcs[nested].bytecode[9][2], "^0009 => FORL ")
same(funcs[math.abs].ffid, util.funcinfo(math.abs).ffid)
local child = assert(util.funck(calling, -3))
same(funcs[child].func, child)
has(funcs[child].bytecode[1][2], "RET0")

local rows = assert(loom.annotated(funcs, traces)[debug.getinfo(1, "S").source:sub(2)])
local gaps, again, marked = 0, 0, nil
for _, row in ipairs(rows) do
  gaps, again = gaps + (row.i == "..." and 1 or 0), again + (row.back and 1 or 0)
  if row.func == nested and row.pc == 9 then marked = row end
end
assert(gaps == 1 and again > 0)
same(marked.i .. marked.src .. marked.bc, "6    for _ = 1, 100 do end" .. funcs[nested].bytecode[9][2])
same(table.concat(marked.tr[1], "/") .. " " .. marked.evt.start, "1/1 1")
same(inner.rec[1][4].i .. inner.rec[1][4].l, "6" .. marked.src)
has(inner.rec[1][4].name, "tables%.lua$")

-- A second pair adds to the first.
loom.on()
stitching()
aborting()
same(loom.off(function(all, _, extra) traces = all return extra end, "result"), "result")
same(traces[1].n.start .. " " .. #traces[1].rec, "1 1")
has(traces[4].tracelabel, "^ stitch %[tables%.lua:25%]\n$")
same(traces[5].parent .. "/" .. traces[5].p_exit, "4/-1")
same(traces[4].info.link, 5)
local aborted = traces[6]
same(aborted.err, "NYI: bytecode 51 (FNEW)")
same(aborted.tracelabel, "-- no trace info --")
same(aborted.rec[#aborted.rec][3], 'abort: "NYI: bytecode 51 (FNEW)"')
same(aborted.evt[2][1] .. aborted.evt[2][4], "abort" .. aborted.err)
same(aborted.otr .. " " .. aborted.oex, "7 51")
same(next(aborted.info) or aborted.ir or aborted.mcode or traces[7], nil)

-- A parent from before `on` is there, but only as something that is referred to.
earlier(200)
loom.on(true)
earlier(400)
traces = loom.off()
same(traces[1], nil)
same(traces[7].parent, 6)
assert(traces[6].ir and traces[6].mcode:find("Trace #7 %(exit 6/%d+%)") and traces[6].info.nins > 0)
same(traces[6].tracelabel or traces[6].rec[1], nil)

local seen = {}
for index, value in loom.allipairs({ [0] = "z", "a", [5] = "b" }) do seen[#seen + 1] = index .. value end
for index, value in loom.allipairs({ [0] = "z", "a" }, 0) do seen[#seen + 1] = index .. value end
for key, value in loom.sortedpairs({ b = 1, [10] = 2, a = 3, [9] = 4 }) do seen[#seen + 1] = key .. value end
for key in loom.sortedpairs({}, "none") do seen[#seen + 1] = key end
for key in loom.sortedpairs({}) do seen[#seen + 1] = key end
same(table.concat(seen, " "), "1a 5b 0z 1a 94 102 a3 b1 none")
print("passed")
