local ffi = require("ffi")
local json = require("dkjson")
local List, Set, OrderedMap = require("pl.List"), require("pl.Set"), require("pl.OrderedMap")
local lexer, pretty = require("pl.lexer"), require("pl.pretty")
local stringx, tablex, xml = require("pl.stringx"), require("pl.tablex"), require("pl.xml")

local people = {}
for i = 1, 300 do
  people[i] = { id = i, name = "Zoë \"" .. i .. "\"\n", score = i / 7, tags = { "a", i % 2 == 0 } }
end
for _ = 1, 3 do assert(#json.decode(json.encode(people, { indent = true })) == 300) end
assert(tablex.deepcompare(pretty.read(pretty.write(people)), tablex.deepcopy(people), true, 1e-9))

local words, order = List(), OrderedMap()
for kind, value in lexer.lua(("local x = f(1.5e3, 'text') -- note\n"):rep(200)) do
  words:append(stringx.strip(kind .. tostring(value)):upper())
  order:set(#words % 50, kind)
end
assert(Set.len(Set(words:map(string.lower):filter(function(word) return #word > 2 end))) > 3)
assert(#xml.tostring(xml.parse("<a>" .. ("<b n='1'>t&amp;</b>"):rep(200) .. "</a>", false, true)) > 0)

ffi.cdef([[
typedef struct point { double x, y; } point;
typedef union { float real; uint32_t bits; } word;
enum colour { RED, GREEN };
int snprintf(char *, size_t, const char *, ...);
size_t strlen(const char *);
]])
local Point
Point = ffi.metatype("point", { __add = function(a, b) return Point(a.x + b.x, a.y + b.y) end })
local Bytes, Grid = ffi.typeof("const unsigned char *"), ffi.typeof("int16_t (*)[4]")
local text, word, step, prime = ffi.new("char[64]"), ffi.new("word"), Point(1, 2), 1099511628211ULL
local bytes, green, length = ffi.cast(Bytes, text), ffi.new("enum colour", 1), ffi.C.strlen
local function foreign(count)
  local sum, hash = Point(0, 0), -1LL
  for i = 1, count do
    sum = sum + step
    word.real = i * 1e-300
    ffi.C.snprintf(text, 64, "%g", sum.x)
    hash = bit.bxor(hash, word.bits + bytes[0] + length(text)) * prime % 1000003
    if i % 3 == 0 and green ~= ffi.cast(Grid, text)[1][2] then ffi.fill(text, i % 7) end
    sum.y = math.min(math.floor(sum.y) + math.sin(i) ^ 2, math.huge)
  end
  return hash
end
assert(foreign(2000) ~= 0)
for i = 1, 300 do assert(select("#", pcall(table.remove, { i, io.stdout })) == 2) end
