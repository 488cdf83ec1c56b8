-- Keeps what a recording cannot hold: live functions, and the registers at exits.
local native = require("vmscope.native")
local util = require("jit.util")

local MOST_EXIT_EVENTS = 100

---@class vmscope.Heard what was heard under a trace's number
---@field info? table `traceinfo`, if the trace was finished while we listened
---@field exits table<integer, integer>
---@field events table[] its first exits
---@field count integer of all its exits

---@class vmscope.Listener
---@field functions function[] one closure for each prototype
---@field numbers table<integer, vmscope.Heard>
---@field errors table<integer, table> the last two arguments of each number's latest abort
---@field attach fun()
---@field detach fun()

---@return vmscope.Listener
return function()
  local self, known, latest = { functions = {}, numbers = {}, errors = {} }, {}, nil

  local function keep(func)
    if func == latest then return end
    local identity = native.identity(func)
    if not known[identity] then
      known[identity] = func
      self.functions[#self.functions + 1] = func
    end
    latest = known[identity]
  end

  local function on_trace(event, number, func, _, code, subject)
    if func then keep(func) end
    if event == "stop" then
      self.numbers[number] = { info = util.traceinfo(number), exits = {}, events = {}, count = 0 }
    elseif event == "abort" then
      self.errors[number] = { code, subject }
    end
  end

  local function on_record(_, func) keep(func) end

  local function on_exit(number, exit, ...)
    local heard = self.numbers[number] or { exits = {}, events = {}, count = 0 }
    self.numbers[number], heard.count = heard, heard.count + 1
    heard.exits[exit] = (heard.exits[exit] or 0) + 1
    if heard.count <= MOST_EXIT_EVENTS then heard.events[heard.count] = { "exit", exit, ... } end
  end

  local handlers = { trace = on_trace, record = on_record, texit = on_exit }

  function self.attach()
    for event, handler in next, handlers do jit.attach(handler, event) end
  end

  function self.detach()
    jit.attach(on_trace)
    jit.attach(on_record)
    jit.attach(on_exit)
  end

  return self
end
