-- A method appends to a field, with the JIT on or off alike.
local Log = {}
Log.__index = Log
function Log:add(line)
  self.text = self.text .. line .. "\n" -- <<
end
function Log:add_fixed(line) self[#self + 1] = line end

local log = setmetatable({ text = "" }, Log)
local add = arg[1] == "fix" and log.add_fixed or log.add
for i = 1, 9000 do add(log, ("request %d served"):format(i)) end
print(#log.text + #table.concat(log, "\n"))
