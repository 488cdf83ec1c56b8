-- Method calls on objects of a deep class hierarchy follow a long chain of __index tables, with
-- another length for each class.
local function subclass(parent)
  local class = {}
  for name, method in pairs(arg[1] == "fix" and parent or {}) do class[name] = method end
  class.__index = class
  return setmetatable(class, parent)
end
local Widget = subclass(nil)
function Widget:area() return self.width * self.height end
function Widget:margin() return self.width % 8 end

local function send(widget, name)
  return (widget[name](widget)) -- <<
end

local widgets, class = {}, Widget
for i = 1, 60 do
  class = subclass(class)
  widgets[i] = setmetatable({ width = 10 + i, height = 90 - i }, class)
end
local measures, total = { "area", "margin" }, 0
for pass = 1, 500 do
  for _, widget in ipairs(widgets) do
    for _, name in ipairs(measures) do total = total + math.sqrt(send(widget, name) + pass) end
  end
end
print(math.floor(total))
