-- A gateway lets each route carry a script, and parses that script's text again for every request.
local fixed = arg[1] == "fix"

local route = { script = [[
  local request = ...
  local score = 0
  if request.size > 500 then score = score + 3 elseif request.size > 100 then score = score + 1 end
  if request.method == "POST" then score = score + 2 end
  if request.user % 5 == 0 then score = score * 2 end
  return score
]] }

local function script_each_time(r)
  local script = loadstring(r.script) -- <<
  return script
end
local function script_cached(r)
  r.compiled = r.compiled or loadstring(r.script)
  return r.compiled
end
local script_of = fixed and script_cached or script_each_time

local function sign(n)
  local h = n
  for i = 1, 120 do h = (h * 31 + i) % 65521 end
  return h
end

local total, request = 0, {}
for n = 1, 200000 do
  request.size, request.user, request.method = n % 900, n, n % 3 == 0 and "POST" or "GET"
  total = total + script_of(route)(request) + sign(n)
end
print(total)
