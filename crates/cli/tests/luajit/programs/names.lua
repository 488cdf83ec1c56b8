-- luacheck: globals global_function
-- Every function has a loop that is compiled, and so is recorded. Prints the names to expect.
local json, Parser, assigned = { util = {} }, {}, nil
local function plain() for _ = 1, 99 do end end
function json.encode() for _ = 1, 99 do end end
function json.util.escape() for _ = 1, 99 do end end
function Parser:next() for _ = 1, 99 do end return self end
function global_function() for _ = 1, 99 do end end
local handlers = {
  size = 1,
  open = function() for _ = 1, 99 do end end,
  file = { close = function() for _ = 1, 99 do end end },
}
local function late() assigned = function() for _ = 1, 99 do end end end
local function counter() return function() for _ = 1, 99 do end end end
local module = loadstring("local M = {} function M.run() for _ = 1, 99 do end end return M", "@lib/tool/init.lua")()
local dumped = loadstring(string.dump(function()
  local start = os.clock()
  repeat for _ = 1, 1e5 do end until os.clock() > start + 0.03
end, true))

late()
for _, call in ipairs({
  plain, json.encode, json.util.escape, Parser.next, global_function, handlers.open,
  handlers.file.close, assigned, counter(), module.run,
}) do
  call()
end
pcall(function() for _ = 1, 99 do end end)
dumped()
local lfs = require("lfs")
for _ = 1, 200 do lfs.currentdir() end

print(table.concat({
  "plain", "json.encode", "json.util.escape", "Parser:next", "global_function", "handlers.open",
  "handlers.file.close", "assigned", "closure of counter", "tool.run", "callback of pcall", "dumped",
  "lfs.currentdir",
}, "\n"))
