-- Each request loads its handler anew, which is compiled just as it is done with.
jit.opt.start("maxtrace=20000", "maxmcode=65536")
local step = ("s = (s * 3 + i) % 8191 "):rep(10)
local source = "local s = 0 for i = 1, 70 do " .. step .. "end return s"
local cached = arg[1] == "fix" and loadstring(source)

local total = 0
for _ = 1, 4000 do total = total + (cached or loadstring(source))() end
print(total)
