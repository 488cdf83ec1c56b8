std = "luajit"
max_line_length = 100

-- These programs waste their time on purpose.
files["crates/cli/tests/advice/slow"] = { ignore = { "211", "241" }, max_line_length = 120 }
for _, cases in ipairs({ "reported", "shapes" }) do
  files["crates/cli/tests/advice/" .. cases] = { max_line_length = 130, ignore = { "241" } }
end
files["examples/server.lua"] = { ignore = { "241" } }
-- These misbehave on purpose, and their line numbers are part of the right answers.
for _, cases in ipairs({ "events", "programs", "loom", "memory", "spans" }) do
  files["crates/cli/tests/luajit/" .. cases] = { max_line_length = 150, ignore = { "121", "23.", "24.", "31." } }
end
files["crates/cli/tests/html/markup.lua"] = { ignore = { "241" }, max_line_length = 120 }
-- A global is one of the holders that it plants.
files["crates/cli/tests/luajit/memory/holders.lua"] = { ignore = { "11." } }
