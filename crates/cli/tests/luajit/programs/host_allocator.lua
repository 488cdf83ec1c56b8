-- A host that makes a state with an allocator of its own, and finds its data again.
local ffi = require("ffi")
ffi.cdef([[
typedef void *(*Allocator)(void *, void *, size_t, size_t);
void *luaL_newstate(void);
Allocator lua_getallocf(void *, void **);
void lua_setallocf(void *, Allocator, void *);
void luaL_openlibs(void *);
int luaL_loadstring(void *, const char *);
int lua_pcall(void *, int, int, int);
]])
local C = ffi.C
local state, data, found = C.luaL_newstate(), ffi.new("void *[1]"), ffi.new("void *[1]")
local original = C.lua_getallocf(state, data)
local function allocate(_, block, old, new) return original(data[0], block, old, new) end
local own_data = ffi.cast("void *", 42)
jit.off()
C.lua_setallocf(state, allocate, own_data)
C.luaL_openlibs(state)
C.lua_getallocf(state, found)
assert(found[0] == own_data)
local chunk = ("arg = { 'handler' } dofile(%q) io.flush()"):format(arg[1])
assert(C.luaL_loadstring(state, chunk) == 0 and C.lua_pcall(state, 0, 0, 0) == 0)
