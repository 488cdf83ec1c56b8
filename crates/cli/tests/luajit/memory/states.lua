-- Makes three more states, each with a megabyte, closes one, and waits.
local ffi = require("ffi")
ffi.cdef([[
  void *luaL_newstate(void);
  void luaL_openlibs(void *state);
  int luaL_loadstring(void *state, const char *code);
  int lua_pcall(void *state, int arguments, int results, int handler);
  void lua_close(void *state);
]])

for _, name in ipairs({ "first", "closed", "second" }) do
  local state = ffi.C.luaL_newstate()
  ffi.C.luaL_openlibs(state)
  assert(ffi.C.luaL_loadstring(state, name .. " = ('x'):rep(1e6)") == 0)
  assert(ffi.C.lua_pcall(state, 0, 0, 0) == 0)
  if name == "closed" then ffi.C.lua_close(state) end
end
print()
io.flush()
io.read()
