-- Trimming is instant on most lines, but a few long lines of blanks stall the program:
-- the pattern backtracks over them again and again.
local fixed = arg[1] == "fix"

local function trim_one_pattern(s)
  return s:match("^%s*(.*%S)") or "" -- <<
end
local function trim_two_steps(s)
  local first = s:find("%S")
  return first and s:match(".*%S", first) or ""
end
local trim = fixed and trim_two_steps or trim_one_pattern

local function hash(s)
  local h = 0
  for i = 1, #s do h = (h * 31 + s:byte(i)) % 65521 end
  return h
end

local lines = {}
for i = 1, 2000 do
  lines[i] = i % 500 == 0 and (" "):rep(1500) or ("  item %d of the list, with some text after it  "):format(i)
end
local total = 0
for _ = 1, 40 do
  for i = 1, #lines do total = total + hash(trim(lines[i])) end
end
print(total)
