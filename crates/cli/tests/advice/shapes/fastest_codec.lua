-- Each message looks for the best codec there is. Healthy: the first is there, and is loaded once.
package.preload.plain_codec = function() return { width = 2 } end
local names = arg[1] == "healthy" and { "plain_codec" } or { "rapid.codec", "other.codec", "plain_codec" }

local function best_codec()
  for _, name in ipairs(names) do
    local is_there, codec = pcall(function()
      local module = require(name) -- <<
      return module
    end)
    if is_there then return codec end
  end
end

local total, codec = 0, nil
for _ = 1, #names == 1 and 6e4 or 8000 do
  codec = arg[1] == "fix" and codec or best_codec()
  for step = 1, 500 do total = (total * 31 + codec.width + step) % 65521 end
end
print(total)
