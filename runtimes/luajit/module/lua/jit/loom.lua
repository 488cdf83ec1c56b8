-- The API of cloudflare/loom, on vmscope's agent.
local annotated = require("vmscope.loom.annotated")
local History = require("vmscope.loom.history")
local iterators = require("vmscope.loom.iterators")
local native = require("vmscope.native")
local template = require("vmscope.loom.template")

local loom = {
  annotated = annotated.listing,
  template = template,
  allipairs = iterators.allipairs,
  sortedpairs = iterators.sortedpairs,
}

local history = History.new()

---@param clear? boolean forget what earlier calls have recorded
function loom.on(clear)
  if clear then
    history:stop()
    history = History.new()
  end
  history:start()
end

---@param report? fun(traces: table, funcs: table, ...): ...
---@return any ... `traces, funcs`, or what `report` returns
function loom.off(report, ...)
  history:stop()
  local traces, funcs = history:tables()
  if report then return report(traces, funcs, ...) end
  return traces, funcs
end

---@param path string
---@return boolean
local function exists(path)
  local file = io.open(path)
  return file ~= nil and file:close() ~= nil
end

---Starts to record, and returns the function that ends it with the report.
---@param name? string
---@return fun(): string
local function begin(name)
  if name and name ~= "" and (name ~= "loom.html" or exists(name)) or exists("loom.html") then
    local render = template(name ~= "" and name or "loom.html")
    loom.on()
    return function() return loom.off(render) end
  end
  local session = assert(native.start())
  return function() return assert(native.page(assert(native.stop(session)))) end
end

local reports

---Records until the VM ends, and then writes the report.
---@param name? string a template, or its path
---@param out? string|file* a path or an open file; standard output by default
function loom.start(name, out)
  -- A path that cannot be written should fail now, not after the whole run.
  if type(out) == "string" then assert(io.open(out, "a")):close() end
  local finish, stdout, stderr, owner = begin(name), io.stdout, io.stderr, native.process()
  local function write()
    if native.process() ~= owner then return end
    if type(out) == "string" then return assert(native.save(out, finish())) end
    assert((out or stdout):write(finish()));
    (out or stdout):flush()
  end
  if not reports then
    reports = {}
    native.at_end(function()
      for _, report in ipairs(reports) do report() end
    end)
  end
  reports[#reports + 1] = function()
    local written, problem = pcall(write)
    if not written then stderr:write("jit.loom: no report: ", tostring(problem), "\n") end
  end
end

return loom
