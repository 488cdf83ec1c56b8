local loops = {}
for k = 1, 1500 do
  loops[k] = loadstring("local s = 0 for i = 1, 200 do s = s + i % " .. k .. " end return s")
  loops[k]()
end
