-- Adds up the recordings of `on`/`off` pairs, and makes loom's tables of them.
local annotated = require("vmscope.loom.annotated")
local native = require("vmscope.native")
local new_listener = require("vmscope.loom.listener")
local new_traces = require("vmscope.loom.traces")
local util = require("jit.util")

-- Compiling this would only push the program's traces out.
jit.off(true, true)

---@class vmscope.History
---@field listener vmscope.Listener
---@field session? integer
---@field compiled table<integer, table> the latest trace with each number
---@field attempts table[] the aborted ones, in order
---@field code table<any, table> the listing of each function and prototype
local History = {}
History.__index = History

---@return vmscope.History
function History.new()
  local history = { listener = new_listener(), compiled = {}, attempts = {}, code = {} }
  return setmetatable(history, History)
end

function History:start()
  if self.session then return end
  local session, problem = native.start()
  if not session then error("jit.loom cannot record: " .. problem, 3) end
  self.session = session
  self.listener.attach()
end

---The functions, and then every prototype that is nested in them.
---@param functions function[]
---@return any[]
local function with_children(functions)
  local all, seen = {}, {}
  for index, func in ipairs(functions) do all[index] = func end
  for _, parent in ipairs(all) do
    for index = 1, util.funcinfo(parent).gcconsts or 0 do
      local child = util.funck(parent, -index)
      if type(child) == "proto" and not seen[child] then
        all[#all + 1], seen[child] = child, true
      end
    end
  end
  return all
end

function History:stop()
  local session = self.session
  if not session then return end
  self.session = nil
  self.listener.detach()
  local functions = with_children(self.listener.functions)
  local log, problem = native.stop(session, functions)
  if not log then error("jit.loom cannot finish the recording: " .. problem, 3) end

  for index, func in ipairs(functions) do
    local code = log.functions[index]
    code.text = log.sources[code.source]
    self.code[func] = self.code[func] or code
  end
  for _, trace in ipairs(log.traces) do
    -- One that an earlier pair has recorded comes again without its steps.
    local earlier = self.compiled[trace.number]
    local heard = self.listener.numbers[trace.number]
    local is_same = earlier and earlier.address == trace.address
      and earlier.heard == (heard and heard.info)
    if not is_same then self.compiled[trace.number] = trace end
    trace = self.compiled[trace.number]
    trace.heard = heard and heard.info
    trace.info = trace.heard or util.traceinfo(trace.number) or {}
  end
  local attempts = {}
  for _, abort in ipairs(log.aborts) do
    for _, attempt in ipairs(abort.attempts) do
      attempts[#attempts + 1] = { number = attempt[1], time = attempt[2], abort = abort }
    end
  end
  table.sort(attempts, function(one, other) return one.time < other.time end)
  for _, attempt in ipairs(attempts) do self.attempts[#self.attempts + 1] = attempt end
end

---New tables each time, since their users change them.
---@return table traces, table funcs
function History:tables()
  local funcs = {}
  for func, code in pairs(self.code) do
    local entry = util.funcinfo(func)
    entry.func, entry.bytecode = func, code.bytecode or {}
    funcs[func] = entry
    annotated.texts[entry] = code.text
  end
  return new_traces(self.compiled, self.attempts, self.listener), funcs
end

return History
