-- Flushes once, and then compiles as much as a flush loop does.
local churn = dofile((arg[0]:gsub("one_flush", "flush_loop")))
jit.opt.start("maxmcode=8192")
jit.flush()
churn(249, 250)
