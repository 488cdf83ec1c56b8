-- Everything that moves the VM's stacks and code, with a result that depends on all of it.
local ffi = require("ffi")
ffi.cdef([[
void qsort(void *, size_t, size_t, int (*)(const int *, const int *));
void *luaL_newstate(void);
void luaL_openlibs(void *);
int luaL_loadstring(void *, const char *);
int lua_pcall(void *, int, int, int);
double lua_tonumber(void *, int);
void lua_close(void *);
]])
local C, parts = ffi.C, {}

function parts.errors(round)
  local function fail(depth, ...)
    if depth == 0 then error({ select("#", ...) }) end
    return fail(depth - 1, depth, ...) + 1
  end
  local sum = 0
  for i = 1, 60 do
    sum = sum + select(2, pcall(fail, (i + round) % 9))[1]
    sum = sum + select(2, xpcall(function() return i + {} end, function(text) return #text > 0 and 1 end))
  end
  return sum
end

function parts.recursion(round)
  local ping, pong
  function ping(depth) return depth == 0 and 0 or pong(depth - 1) + 1 end
  function pong(depth) return depth == 0 and 0 or ping(depth - 1) + 2 end
  local function endless(depth) return endless(depth + 1) + 1 end
  local overflowed = round % 10 == 0 and not pcall(endless, 1)
  return coroutine.wrap(ping)(500 + round * 37 % 2000) + (overflowed and 1 or 0)
end

function parts.coroutines(round)
  local function count_to(limit, depth)
    return coroutine.wrap(function()
      if depth == 0 then
        for i = 1, limit do coroutine.yield(i) end
      else
        for value in count_to(limit, depth - 1) do pcall(coroutine.yield, value + 1) end
      end
    end)
  end
  local sum = 0
  for value in count_to(300, round % 5) do sum = sum + value end
  return sum + (coroutine.resume(coroutine.create(error)) and 0 or 1)
end

local compare = ffi.cast("int (*)(const int *, const int *)", function(a, b) return a[0] - b[0] end)
function parts.callbacks(round)
  local numbers, words = ffi.new("int[200]"), {}
  for i = 0, 199 do
    numbers[i] = (i * 7919 + round) % 251
    words[i + 1] = tostring(numbers[i])
  end
  C.qsort(numbers, 200, 4, compare)
  table.sort(words, function(a, b) return a:reverse() < b:reverse() end)
  return numbers[100] + #table.concat(words):gsub("%d", function(digit) return digit .. digit end)
end
jit.off(parts.callbacks)

function parts.metamethods(round)
  local meta = {}
  meta.__index = function(_, key) return key * 2 end
  meta.__add = function(a, b) return setmetatable({ value = a.value + b }, meta) end
  meta.__call = function(self, ...) return self.value + select("#", ...) end
  meta.__concat = function(a) return a.value end
  local object, sum = setmetatable({ value = round }, meta), 0
  for i = 1, 1500 do
    object = object + 1
    sum = sum + object[i] + object(i, i) + (object .. "") + (i % 7 == 0 and #(i .. "x") or 0)
  end
  return sum
end

function parts.generated(round)
  local sum = 0
  for k = 1, 8 do
    sum = sum + loadstring(("local s = 0 for i = 1, 900 do if i %% %d == 0 then s = s + %d end end return s"):format(k + 1, round))()
    getmetatable(newproxy(true)).__gc = function() for _ = 1, 100 do end end
  end
  if round % 7 == 0 then jit.flush() end
  if round % 5 == 0 then collectgarbage() end
  return sum
end

function parts.another_state(round)
  local state = C.luaL_newstate()
  C.luaL_openlibs(state)
  C.luaL_loadstring(state, "local t = {} for i = 1, 3000 do t[i % 100] = { i } end return t[0][1] + " .. round)
  assert(C.lua_pcall(state, 0, 1, 0) == 0)
  local result = C.lua_tonumber(state, -1)
  C.lua_close(state)
  return result
end

for _, name in ipairs({ "errors", "recursion", "coroutines", "callbacks", "metamethods", "generated", "another_state" }) do
  parts[#parts + 1] = name
end
local sums = {}
for round = 1, 120 do
  for _, name in ipairs(parts) do sums[name] = (sums[name] or 0) + parts[name](round) end
end
for _, name in ipairs(parts) do print(name, sums[name]) end
