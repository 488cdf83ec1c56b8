-- Work whose traces are all compiled early on. A second argument repeats that of JSON.
if arg[1] == "arithmetic" then
  local x = 0.5
  for _ = 1, 3e8 do x = x * 3.7 * (1 - x) end
  print(x)
else
  local json, people = require("dkjson"), {}
  for i = 1, 200 do people[i] = { id = i, name = "person " .. i, tags = { "a", "b", i / 7 } } end
  for round = 1, tonumber(arg[2] or 1) do
    -- Which traces the JIT happens to make is worth 3%, so a long run has it make many sets.
    if round % 5 == 0 then jit.flush() end
    for _ = 1, 300 do assert(#json.decode(json.encode(people)) == 200) end
  end
end
