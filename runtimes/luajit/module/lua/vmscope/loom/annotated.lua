-- The source listing: each function's lines beside its bytecode, and where traces passed.
local iterators = require("vmscope.loom.iterators")

jit.off(true, true)

-- A longer run of lines without bytecode is cut down to these.
local MOST_BETWEEN, KEPT_BEFORE, KEPT_AFTER = 4, 3, 2

local annotated = {}

---The recorded source text, by entry of `funcs`.
---@type table<table, string>
annotated.texts = setmetatable({}, { __mode = "k" })

---@param text string
---@return string[]
local function split_lines(text)
  local lines = {}
  for line in (text .. "\n"):gmatch("([^\n]*)\n") do lines[#lines + 1] = (line:gsub("\r$", "")) end
  return lines
end

---Appends one function's rows, and returns those that have bytecode, by pc.
---@param rows table[]
---@param entry table
---@param lines string[]
---@return table<integer, table>
local function list_function(rows, entry, lines)
  local by_pc, reached = {}, math.max(0, entry.linedefined - 2)
  local function add(line, func)
    local back = line ~= "..." and line <= reached
    local row = { i = line, src = lines[line], func = func, bc = "", back = back, tr = {} }
    rows[#rows + 1], row.evt = row, {}
    return row
  end
  for pc, instruction in ipairs(entry.bytecode) do
    local line = instruction[1]
    local first = reached + 1
    if line - first > MOST_BETWEEN then
      for between = first, reached + KEPT_BEFORE do add(between) end
      add("...")
      first = line - KEPT_AFTER
    end
    for between = first, line - 1 do add(between, entry.func) end
    local row = add(line, entry.func)
    row.pc, row.bc, by_pc[pc], reached = pc, instruction[2], row, math.max(reached, line)
  end
  return by_pc
end

---@param funcs table
---@return table<string, table[]> # the closures of each source, in its order
local function by_source(funcs)
  local sources = {}
  for func, entry in pairs(funcs) do
    if type(func) == "function" and entry.source and entry.linedefined >= 0 then
      local name = entry.source:gsub("^@", "")
      sources[name] = sources[name] or {}
      table.insert(sources[name], entry)
    end
  end
  for _, entries in pairs(sources) do
    table.sort(entries, function(one, other) return one.linedefined < other.linedefined end)
  end
  return sources
end

---Also appends `{name, i, l}` to each entry of `rec` that has a row.
---@param funcs table
---@param traces table
---@return table<string, table[]>
function annotated.listing(funcs, traces)
  local listing, places, split = {}, {}, {}
  for name, entries in pairs(by_source(funcs)) do
    listing[name] = {}
    for _, entry in ipairs(entries) do
      local text = annotated.texts[entry] or ""
      split[text] = split[text] or text == "" and {} or split_lines(text)
      places[entry.func] = { name = name, rows = list_function(listing[name], entry, split[text]) }
    end
  end

  local function row_at(func, pc)
    local place = places[func or false]
    return place and place.rows[pc or false], place
  end
  local function mark_events(trace)
    for _, event in ipairs(trace.evt) do
      local row, text = row_at(event[2], event[3]), event[1]
      if row then
        text = event[4] and text .. ": " .. event[4] or text
        row.evt[text] = (row.evt[text] or 0) + 1
      end
    end
  end
  for number, trace in iterators.allipairs(traces) do
    for index, step in ipairs(trace.rec) do
      local row, place = row_at(step[1], step[2])
      if row then
        row.tr[#row.tr + 1] = { number, index }
        step[4] = { name = place.name, i = row.i, l = row.src }
      end
    end
    mark_events(trace)
    for _, attempt in ipairs(trace.aborted or {}) do mark_events(attempt) end
  end
  return listing
end

return annotated
