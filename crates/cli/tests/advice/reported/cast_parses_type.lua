-- A sample filter that runs in the interpreter spends its time in ffi.cast:
-- the C type is given as a string, which is parsed on every call.
local ffi = require("ffi")
local fix = arg[1] == "fix"
jit.off() -- the host application runs its scripts without the compiler
local sample_pointer = ffi.typeof("double *")
local function mix_frame(output, input, gain)
  local to, from
  if fix then
    to, from = ffi.cast(sample_pointer, output), ffi.cast(sample_pointer, input)
  else
    to, from = ffi.cast("double *", output), ffi.cast("double *", input) -- <<
  end
  local sample = from[0] * gain
  to[0] = sample
  return sample
end
local source, sink = ffi.new("double[1]", 0.25), ffi.new("double[1]")
local input, output = ffi.cast("void *", source), ffi.cast("void *", sink)
local energy = 0
for frame = 1, 1100000 do
  local sample = mix_frame(output, input, math.sin(frame / 40))
  energy = energy + sample * sample
end
print(math.floor(energy))
