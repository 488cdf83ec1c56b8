-- A request filter is slow even with debug logging off: each rule builds its log message
-- before the logger looks at the level.
local fix = arg[1] == "fix"
local logger = { debug_enabled = false }
function logger:debug(message)
  if self.debug_enabled then io.stderr:write(message, "\n") end
end
local rules = {}
for i = 1, 40 do rules[i] = { id = 9000 + i, needle = "/p" .. i .. "/", weight = i / 7, tags = { "web", "t" .. i } } end
local function check(uri)
  local score = 0
  for _, rule in ipairs(rules) do
    if not fix or logger.debug_enabled then
      logger:debug(("rule %d [%s] on %s"):format(rule.id, table.concat(rule.tags, ","), uri:gsub("%c", "?"))) -- <<
    end
    if uri:find(rule.needle, 1, true) then score = score + rule.weight end
  end
  return score
end
local denied = 0
for request = 1, 25000 do
  if check(("/shop/p%d/item?id=%d"):format(request % 60, request)) > 4 then denied = denied + 1 end
end
print(denied)
