local template = require("jit.loom").template

local function same(text, expected, ...)
  local found = template(text)(...)
  if found ~= expected then error(("%q is not %q"):format(found, expected), 2) end
end

local function fails(text, pattern)
  local works, problem = pcall(function() return template(text)() end)
  if works or not problem:find(pattern) then error(("%q lacks %q"):format(problem, pattern), 2) end
end

same("\n{@ a, b }{@ c;d }{{a}}{{b}}{{c}}{{d}}.\n", "1234.\n", 1, 2, 3, 4)
same("x{@ a }\n{{ a }}\n|{{= a }}\n|{{: '%s%5.1f', a, 2 }}\n\n", 'x\n&lt;&amp;&quot;&gt;|<&">|<&">  2.0\n', '<&">')
same("\n{{ nil }}{{ false }}{{= nil }}{{= false }}{{ 0 }}", "0")
same("{% for i = 1, 2 do -- both %}\r\n[{{ i }}]\n{% end %}\n", "[1]\n[2]\n")
same("\n{{= _e('<') .. _e() }} ]=] \\ \" }} %} {x} \0", '&lt; ]=] \\ " }} %} {x} \0')
same("\n{% local t = { { 1 } } %}{{ t[1][1] }}{{ type(require('jit.loom').on) }}{{ type(arg) }}", "1functiontable")

fails("one\n{{ 1 }}\n{% if then %}\n", "^template:3: ")
fails("one\n{%\nlocal t\n%}\n{{ t.field }}", "^template:5: ")
fails("one\n\n{{ open", "^template:3: {{ has no }}")
fails("absent.html", "cannot read the template absent%.html: No such file")
local file = assert(io.open("broken.txt", "w"))
file:write("fine\n{{ ) }}\n")
file:close()
fails("broken.txt", "^broken%.txt:2: ")
print("passed")
