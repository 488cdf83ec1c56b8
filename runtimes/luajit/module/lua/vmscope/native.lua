-- The native library lies beside this file, so that nothing needs LUA_CPATH.
local folder = debug.getinfo(1, "S").source:match("^@(.*)/") or "."
local open, problem = package.loadlib(folder .. "/libvmscope_luajit.so", "luaopen_vmscope_native")
if not open then
  error("vmscope cannot load its library, which `vmscope install lua` writes: " .. problem, 0)
end

---@class vmscope.Native
---@field start fun(): integer?, string?
---@field stop fun(session: integer, functions?: function[]): any, string?
---@field identity fun(func: function): number
---@field page fun(recording: string): string?, string?
---@field save fun(path: string, contents: string): integer?, string?
---@field process fun(): integer
---@field at_end fun(callback: function)
return open() or error("vmscope needs LuaJIT 2.1, with its C API exported", 0)
