-- Compiles a template to Lua code with the same line numbers, so that errors point into it.

jit.off(true, true)

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }

local function plain(value) return tostring(value or "") end
local function escape(value) return (plain(value):gsub('[&<>"]', ENTITIES)) end

---@class vmscope.Tag
---@field open string
---@field close string
---@field before? string what stands before its contents in the code; none for the arguments
---@field after? string

---@type vmscope.Tag[]
local TAGS = {
  { open = "{{=", close = "}}", before = "_p(", after = ")" },
  { open = "{{:", close = "}}", before = "_fp(", after = ")" },
  { open = "{{", close = "}}", before = "_ep(", after = ")" },
  { open = "{%", close = "%}", before = "", after = "" },
  { open = "{@", close = "}" },
}

local function newlines(text) return select(2, text:gsub("\n", "")) end

---@param text string
---@param from integer
---@return vmscope.Tag?, integer
local function next_tag(text, from)
  local at = text:find("{[{%%@]", from)
  if not at then return nil, #text + 1 end
  for _, tag in ipairs(TAGS) do
    if text:sub(at, at + #tag.open - 1) == tag.open then return tag, at end
  end
  return nil, at
end

---@param text string
---@param name string
---@return string
local function translate(text, name)
  local code, arguments = {}, { "_e", "_p", "_ep", "_fp" }
  local line, code_line, from, drop_newline = 1, 1, 1, true
  local function emit(piece)
    code[#code + 1] = ("\n"):rep(line - code_line) .. piece
    code_line = math.max(line, code_line) + newlines(piece)
  end
  repeat
    local tag, at = next_tag(text, from)
    local literal = text:sub(from, at - 1)
    local shown = drop_newline and literal:gsub("^\r?\n", "") or literal
    if shown ~= "" then emit(("_p(%s)"):format((("%q"):format(shown):gsub("\n", "n")))) end
    line, drop_newline = line + newlines(literal), drop_newline and literal == ""
    if tag then
      local close = text:find(tag.close, at + #tag.open, true)
      if not close then
        error(("%s:%d: %s has no %s"):format(name, line, tag.open, tag.close), 0)
      end
      local contents = text:sub(at + #tag.open, close - 1)
      if tag.before then
        -- A comment would swallow what follows on its line.
        emit(tag.before .. contents .. (contents:find("%-%-[^\n]*$") and "\n" or "") .. tag.after)
        drop_newline = true
      else
        for argument in contents:gmatch("[%a_][%w_]*") do arguments[#arguments + 1] = argument end
      end
      line, from = line + newlines(contents), close + #tag.close
    end
  until not tag
  return "local " .. table.concat(arguments, ", ") .. " = ... " .. table.concat(code, " ")
end

---@param text string a template, or its path if it has no newline
---@return fun(...): string
return function(text)
  local name = "template"
  if not text:find("\n", 1, true) then
    local file, problem = io.open(text)
    if not file then error("cannot read the template " .. problem, 0) end
    name, text, problem = text, file:read("*a")
    file:close()
    if not text then error(("cannot read the template %s: %s"):format(name, problem), 0) end
  end
  local body, problem = loadstring(translate(text, name), "@" .. name)
  if not body then error(problem, 0) end
  return function(...)
    local pieces = {}
    local function raw(value) pieces[#pieces + 1] = plain(value) end
    local function escaped(value) pieces[#pieces + 1] = escape(value) end
    local function formatted(format, ...) pieces[#pieces + 1] = format:format(...) end
    body(escape, raw, escaped, formatted, ...)
    return table.concat(pieces)
  end
end
