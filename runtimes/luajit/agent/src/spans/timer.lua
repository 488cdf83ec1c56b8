-- Times calls through the FFI, which the JIT compiles: a C function would end every trace.
local ffi, now_address, finish_address, global = ...
local now = ffi.cast("double (*)(void)", now_address)
local finish = ffi.cast("void (*)(double, int, double)", finish_address)

return function(name)
  return now, function(start, ...)
    finish(global, name, start)
    return ...
  end
end
