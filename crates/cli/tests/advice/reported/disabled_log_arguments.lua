-- Debug logging is off, but the server is as slow as with it on: the messages are built
-- before the logger can drop them.
local fixed = arg[1] == "fix"
local log = { verbose = false }
function log.debug(message)
  if log.verbose then io.stderr:write(message, "\n") end
end

local function describe(value)
  if type(value) ~= "table" then return (tostring(value)) end
  local parts = {}
  for k, v in pairs(value) do parts[#parts + 1] = k .. "=" .. describe(v) end
  return "{" .. table.concat(parts, ", ") .. "}"
end

local function score(request)
  local h = request.id
  for i = 1, 100 do h = (h * 31 + i) % 65521 end
  return h
end

local function handle(request)
  if not fixed or log.verbose then
    log.debug("checking " .. describe(request)) -- <<
  end
  return score(request)
end

local request = { path = "/cart", headers = { host = "shop", accept = "*/*", length = 0 }, query = { page = 1 } }
local total = 0
for id = 1, 400000 do
  request.id, request.headers.length = id, id % 4000
  total = total + handle(request)
end
print(total)
