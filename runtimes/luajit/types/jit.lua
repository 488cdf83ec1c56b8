---@meta jit
-- The language server's own definitions lack `attach`, and do not take a trace's number.

---@class vmscope.Jit
---@field version string
---@field opt { start: fun(...: string) }
---@field on fun()
---@field off fun(func?: true|function, recursive?: boolean)
---@field status fun(): boolean
---@field security? fun(name: string): integer
---@field attach fun(listener: function, event?: string)

---@type vmscope.Jit
_G.jit = ...
