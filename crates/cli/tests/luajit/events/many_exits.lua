-- Leaves many traces many times, while flushes and the collector hand their numbers to new ones.
-- Prints how often each trace was left, as its own listener has heard, in the order of their making.
jit.opt.start("hotexit=1000")
jit.off(true)
local counts, place_of = {}, {}
jit.attach(function(event, number)
  if event == "stop" then
    counts[#counts + 1] = 0
    place_of[number] = #counts
  end
end, "trace")
jit.attach(function(number) counts[place_of[number]] = counts[place_of[number]] + 1 end, "texit")

local loops = {}
for round = 1, 300 do
  loops[(round - 1) % 7 + 1] = loadstring("local sum = 0 for i = 1, 100 do sum = sum + i end return sum")
  for turn = 1, round % 11 + 3 do
    for place = turn % 3 + 1, #loops do
      loops[place]()
    end
  end
  if round % 100 == 50 then
    jit.flush()
  elseif round % 10 == 0 then
    collectgarbage()
  end
end
io.write(table.concat(counts, " "))
