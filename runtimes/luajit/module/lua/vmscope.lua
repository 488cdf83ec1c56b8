-- Records a region of a program from inside it, and marks zones.
local native = require("vmscope.native")

local vmscope = {}

-- A proxy, so that a state that is closed while it records does not leave the session running.
local running
local zones, zone_count = {}, 0

---@param bytes string
---@return vmscope.Recording
local function new_recording(bytes)
  ---@class vmscope.Recording
  local recording = {}

  ---Writes the HTML report if the path ends in `.html`, and otherwise a `.vmscope` recording.
  ---@param path string
  ---@return true? saved
  ---@return string? problem
  function recording.save(_, path)
    if type(path) ~= "string" then error("save needs a path", 2) end
    local contents, problem = bytes, nil
    if path:find("%.html$") then contents, problem = native.page(bytes) end
    if contents then contents, problem = native.save(path, contents) end
    return contents and true, problem
  end

  return recording
end

---@class vmscope.Options
---@field alloc? boolean Also sample memory allocations.
---@field wall? boolean Also measure waiting, and time each zone.

---Starts to record this process.
---@param options? vmscope.Options
function vmscope.start(options)
  if running then error("vmscope is already recording", 2) end
  if options ~= nil and type(options) ~= "table" then error("start takes a table of options", 2) end
  local chosen = {}
  for name, value in pairs(options or {}) do
    if name ~= "alloc" and name ~= "wall" then
      error(("start has no option %s, only alloc and wall"):format(tostring(name)), 2)
    end
    if value then chosen[#chosen + 1] = name end
  end
  local session, problem = native.start(table.concat(chosen, " "))
  if not session then error("vmscope cannot record: " .. problem, 2) end
  -- Zones that were made before may be without a timer.
  zones, zone_count = {}, 0
  running = newproxy(true)
  getmetatable(running).__gc = function() return native.stop(session) end
end

---@return vmscope.Recording
function vmscope.stop()
  if not running then error("vmscope is not recording", 2) end
  local bytes, problem = getmetatable(running).__gc()
  running = nil
  if not bytes then error("vmscope cannot finish the recording: " .. problem, 2) end
  return new_recording(bytes)
end

-- A zone is a real frame, so it follows coroutines, errors and traces with no bookkeeping.
-- Its results pass through another call, since a tail call would give the frame up.
local ZONE = "local pass = ... return function(func, ...) return pass(func(...)) end"
local TIMED_ZONE =
  "local now, finish = ... return function(func, ...) return finish(now(), func(...)) end"
local MOST_ZONES = 1000

local function pass(...) return ... end

---@param name string
---@return function
local function new_zone(name)
  if type(name) ~= "string" then error("a zone's name must be a string", 3) end
  if zone_count == MOST_ZONES then zones, zone_count = {}, 0 end
  -- The agent's timer gives two functions, if a recording wants spans.
  local timer = debug and debug.getregistry and debug.getregistry()["vmscope.timer"]
  local now, finish = (timer or pass)(timer and name)
  local chunk = assert(loadstring(now and TIMED_ZONE or ZONE, "=vmscope zone: " .. name))
  zones[name], zone_count = chunk(now or pass, finish), zone_count + 1
  return zones[name]
end

---Calls `func(...)` under a frame with this name, and returns its results.
---@param name string
---@param func function
---@return any ...
function vmscope.zone(name, func, ...)
  return (zones[name] or new_zone(name))(func, ...)
end

return vmscope
