-- Scores are ordered by swapping neighbours. Healthy: a matrix is turned, which has to swap them all.
local size = 1500
local function bubble(scores)
  for last = #scores, 2, -1 do -- <<
    for i = 1, last - 1 do
      if scores[i] > scores[i + 1] then scores[i], scores[i + 1] = scores[i + 1], scores[i] end
    end
  end
end

local function transpose(cells)
  for row = 0, 299 do
    for column = row, 299 do
      local one, other = row * 300 + column + 1, column * 300 + row + 1
      cells[one], cells[other] = cells[other], cells[one]
    end
  end
end

local work, values = ({ fix = table.sort, healthy = transpose })[arg[1]] or bubble, {}
for round = 1, work == transpose and 300 or 40 do
  for i = 1, work == transpose and 90000 or size do values[i] = (i * 7919 + round) % 1543 end
  work(values)
end
