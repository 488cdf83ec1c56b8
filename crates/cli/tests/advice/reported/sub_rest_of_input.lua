-- A parser takes four times as long for twice the input: after each record it copies all that is left.
local fixed = arg[1] == "fix"

local function next_by_cutting(reader)
  local stop = reader.text:find(";", 1, true)
  if not stop then return nil end
  local record = reader.text:sub(1, stop - 1)
  reader.text = reader.text:sub(stop + 1) -- <<
  return record
end
local function next_by_position(reader)
  local stop = reader.text:find(";", reader.at, true)
  if not stop then return nil end
  local record = reader.text:sub(reader.at, stop - 1)
  reader.at = stop + 1
  return record
end
local next_record = fixed and next_by_position or next_by_cutting

local function apply(record)
  local h = #record
  for i = 1, 1500 do h = (h * 31 + i) % 65521 end
  return h
end

local parts = {}
for i = 1, 14000 do parts[i] = ("frame=%d wait=%d;"):format(i, i % 9) end
local reader, total = { text = table.concat(parts), at = 1 }, 0
for record in next_record, reader do total = total + apply(record) end
print(total)
