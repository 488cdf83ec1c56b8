---@meta jit.util

---@class vmscope.JitUtil
---@field funcinfo fun(func: any): table
---@field funck fun(func: any, index: integer): any
---@field traceinfo fun(trace: integer): table
---@field traceir fun(trace: integer, reference: integer): integer, integer
---@field tracemc fun(trace: integer): string, number, integer
---@field tracesnap fun(trace: integer, snapshot: integer): table
---@field traceexitstub fun(exit: integer): number
---@field ircalladdr fun(index: number): number?

---@type vmscope.JitUtil
local util = ...
return util
