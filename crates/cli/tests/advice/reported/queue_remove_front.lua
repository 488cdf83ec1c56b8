-- A job queue is fine while short, and crawls once a burst leaves tens of thousands of jobs waiting.
local fixed = arg[1] == "fix"

local function run_job(job)
  local h = job.id
  for i = 1, 600 do h = (h * 31 + i) % 65521 end
  return h
end

local function take_shifting(queue)
  return (table.remove(queue, 1)) -- <<
end

local function take_by_index(queue)
  local head = queue.head
  local job = queue[head]
  queue[head], queue.head = false, head + 1
  return job
end

local take = fixed and take_by_index or take_shifting
local queue, total, count = { head = 1 }, 0, 45000
for id = 1, count do queue[id] = { id = id } end
for _ = 1, count do total = total + run_job(take(queue)) end
print(total)
