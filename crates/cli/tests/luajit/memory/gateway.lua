local gateway = {}
local cache = {}

function gateway.remember(key, body)
  cache[key] = body
end

function gateway.recall(key)
  return cache[key]
end

return gateway
