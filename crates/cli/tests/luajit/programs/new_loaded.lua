-- Replaces the table of loaded modules, lets the old one go, and then records a call into C.
local modules = {}
for name, module in pairs(package.loaded) do modules[name] = module end
debug.getregistry()._LOADED = modules
rawset(package, "loaded", modules)
local currentdir = require("lfs").currentdir
rawset(_G, "lfs", nil)
collectgarbage()
collectgarbage()
-- Something else takes the old table's memory.
local filler = {}
for index = 1, 40 do filler[index] = ("\127"):rep(index) end
for _ = 1, 200 do currentdir() end
print(#filler)
