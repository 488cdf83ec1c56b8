-- Makes loom's `traces` table.
jit.off(true, true)

local function new_entry()
  local counters = { trace = 0, start = 0, stop = 0, abort = 0, flush = 0, record = 0, texit = 0 }
  return { info = {}, n = counters, exits = {}, rec = {}, evt = {} }
end

local function append(list, item) list[#list + 1] = item end

---Adds the start of an attempt to compile, and what it recorded.
---@param entry table
---@param attempt table
---@param ending "stop"|"abort"
local function add_attempt(entry, attempt, ending)
  local counters = entry.n
  counters.trace, counters.start = counters.trace + 2, counters.start + 1
  counters[ending], counters.record = counters[ending] + 1, counters.record + attempt.steps
  entry.parent, entry.p_exit = entry.parent or attempt.parent, entry.p_exit or attempt.exit
  append(entry.evt, { "start", attempt.start[1], attempt.start[2] })
  for _, row in ipairs(attempt.rec) do append(entry.rec, { row[1], row[2], row[3] }) end
end

local function add_abort(entry, abort)
  local func, pc = abort.place[1], abort.place[2]
  add_attempt(entry, abort, "abort")
  entry.err, entry.tracelabel = entry.err or abort.message, "-- no trace info --"
  append(entry.rec, { func, pc, ("abort: %q"):format(abort.message) })
  append(entry.evt, { "abort", func, pc, abort.message })
  return entry
end

---@return string
local function label(trace)
  local link, kind = trace.info.link, trace.info.linktype
  local ending = kind == "interpreter" and "-- fallback to interpreter"
    or kind == "stitch" and ("stitch [%s]"):format(trace.location)
    or (link == trace.number or link == 0) and kind
    or ("-> %d%s"):format(link, kind == "root" and "" or " " .. kind)
  local origin = trace.parent and ("(%d/%d) "):format(trace.parent, trace.exit) or ""
  return origin .. " " .. ending .. "\n"
end

---Returns a function that gives a trace's machine code with the jumps to other traces named.
---@param compiled table<integer, table>
---@return fun(trace: table): string
local function linker(compiled)
  local by_address, by_exit = {}, {}
  for _, trace in pairs(compiled) do
    local name = "Trace #" .. trace.number
    if compiled[trace.parent] and trace.exit >= 0 then
      name = ("%s (exit %d/%d)"):format(name, trace.parent, trace.exit)
      by_exit[trace.parent .. "/" .. trace.exit] = trace.address
    end
    by_address[trace.address] = ("0x%s\t->%s\n"):format(trace.address, name)
  end
  return function(trace)
    return (trace.mcode:gsub("0x(%x+)\t?%-?>?([%w ]*)\n", function(address, target)
      return by_address[by_exit[trace.number .. "/" .. target] or address]
    end))
  end
end

---@param compiled table<integer, table>
---@param attempts table[]
---@param listener vmscope.Listener
---@return table<integer, table>
return function(compiled, attempts, listener)
  local traces, link = {}, linker(compiled)
  for number, trace in pairs(compiled) do
    local entry, heard = new_entry(), listener.numbers[number]
    traces[number] = entry
    entry.info, entry.ir, entry.snap, entry.mcode = trace.info, trace.ir, trace.snap, link(trace)
    if trace.heard then
      add_attempt(entry, trace, "stop")
      append(entry.evt, { "stop", trace.last })
      entry.tracelabel = label(trace)
    end
    if heard then
      entry.n.texit = heard.count
      for exit, count in pairs(heard.exits) do entry.exits[exit] = count end
      for _, event in ipairs(heard.events) do append(entry.evt, event) end
    end
  end
  -- The VM links a stitched trace to its successor only when that is compiled.
  for number, trace in pairs(compiled) do
    local before = trace.exit == -1 and traces[trace.parent]
    if before and before.info.linktype == "stitch" then before.info.link = number end
  end
  for _, attempt in ipairs(attempts) do
    local number = attempt.number
    local entry = traces[number] or new_entry()
    traces[number] = entry
    if compiled[number] then
      entry.aborted = entry.aborted or {}
      append(entry.aborted, add_abort(new_entry(), attempt.abort))
    else
      add_abort(entry, attempt.abort)
      entry.otr, entry.oex = unpack(listener.errors[number] or {}, 1, 2)
    end
  end
  return traces
end
