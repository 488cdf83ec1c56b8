-- forbid_perf.lua refuse|kill PROGRAM [ARG...]: runs a program under a seccomp filter.
local ffi = require("ffi")
ffi.cdef([[
struct rule { uint16_t code; uint8_t yes, no; uint32_t value; };
struct filter { uint16_t count; struct rule *rules; };
int prctl(int, long, void *, long, long);
int execv(const char *, const char **);
]])
local LOAD, JUMP_IF_EQUAL, RETURN, PERF_EVENT_OPEN = 0x20, 0x15, 0x06, 298
local verdicts = { refuse = 0x00050001, kill = 0x80000000, allow = 0x7fff0000 }
local rules = ffi.new("struct rule[4]", {
  { LOAD, 0, 0, 0 },
  { JUMP_IF_EQUAL, 0, 1, PERF_EVENT_OPEN },
  { RETURN, 0, 0, verdicts[arg[1]] },
  { RETURN, 0, 0, verdicts.allow },
})
local NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2
assert(ffi.C.prctl(NO_NEW_PRIVILEGES, 1, nil, 0, 0) == 0)
assert(ffi.C.prctl(SET_SECCOMP, FILTER, ffi.new("struct filter", 4, rules), 0, 0) == 0)
local words = ffi.new("const char *[?]", #arg)
for i = 2, #arg do words[i - 2] = arg[i] end
ffi.C.execv(arg[2], words)
os.exit(1)
