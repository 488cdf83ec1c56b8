std = "luajit"
max_line_length = 100

-- These programs waste their time on purpose.
files["crates/cli/tests/advice/slow"] = { ignore = { "211", "241" }, max_line_length = 120 }
