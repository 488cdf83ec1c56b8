-- A callee of the hot loop tests one character with a pattern.
local function is_comment(line)
  local mark = line:match("^#") -- <<
  return mark ~= nil
end
local function is_comment_fixed(line) return line:byte(1) == 35 end

local test = arg[1] == "fix" and is_comment_fixed or is_comment
local lines = { "# title", "key = 1", "other = 2" }
local comments = 0
for i = 1, 4e6 do
  if test(lines[i % 3 + 1]) then comments = comments + 1 end
end
print(comments)
