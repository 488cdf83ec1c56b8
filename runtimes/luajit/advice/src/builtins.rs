//! What the JIT can and cannot do with built-ins.

use vmscope_model::{FunctionId, FunctionKind};

use super::survey::Survey;

const SWITCH: &str = "A switch of coroutines";

/// Built-ins that are never compiled, or not with some arguments, and what is compiled instead.
const ALTERNATIVES: &[(&str, &str)] = &[
    ("math.fmod", "Use the % operator, which gives the same result unless an operand is negative."),
    (
        "math.modf",
        "Use math.floor, or math.ceil for negative numbers, and subtract for the fraction.",
    ),
    ("math.frexp", "Read the exponent's bits through an FFI union."),
    (
        "string.find",
        "Only a search for plain text is compiled: `s:find(text, start, true)`. For a class of \
         characters, test `s:byte(i)`, and loop only if the first byte matches.",
    ),
    (
        "string.match",
        "For a simple pattern, use `s:byte(i)`, `s:sub(i, j)` and `s:find(text, start, true)`, \
         which are compiled.",
    ),
    (
        "string.gmatch",
        "To split at plain text, loop with `s:find(text, start, true)` and `s:sub(i, j)`, which \
         are compiled.",
    ),
    (
        "string.gsub",
        "If most strings have nothing to replace, test for that first with `s:find(text, 1, \
         true)` or `s:byte(i)`, which are compiled.",
    ),
    (
        "string.format",
        "It is compiled unless %s gets something other than a string or a number, or the format \
         has %p. Convert such arguments beforehand.",
    ),
    ("unpack", "Index the table: `f(t[1], t[2], t[3])`."),
    ("table.pack", "Use `{ n = select(\"#\", ...), ... }`, which is compiled."),
    ("table.maxn", "Keep the highest index in a variable, or use `#t` if the array has no gaps."),
    ("table.sort", "For a few items, an insertion sort written in Lua is compiled."),
    (
        "tostring",
        "It is not compiled for a table, a function or a userdata without __tostring. Use the \
         value itself as a key, or keep its text.",
    ),
    (
        "tonumber",
        "It is compiled for base 10. For another base, add up the digits from `s:byte(i)`.",
    ),
    (SWITCH, "Yield many items at once, or write an iterator that keeps its state in a table."),
    ("print", "Use io.write, which is compiled, or gather the text and write it once."),
    ("os.time", "Read the clock less often, or call the C library through the FFI."),
    ("os.clock", "Read the clock less often, or call the C library through the FFI."),
];

/// The other built-ins that no trace can hold, by the start of their names.
const NEVER_COMPILED: &[&str] = &[
    "os.",
    "io.",
    "file:",
    "debug.",
    "jit.",
    "package.",
    "coroutine.",
    "load",
    "dofile",
    "require",
    "collectgarbage",
    "error",
    "setfenv",
    "newproxy",
    "string.dump",
    "ffi.cdef",
    "ffi.load",
];
/// These are compiled, but to a call of much the same code.
const HEAVY: &[&str] = &["table.concat", "string.rep", "string.lower", "string.upper"];

/// A callee's name. Each resume has its yield, and each gmatch its iterator, so those are one cause.
pub fn cause_name<'a>(survey: &Survey<'a>, callee: FunctionId) -> &'a str {
    match survey.name(callee) {
        "coroutine.resume" | "coroutine.yield" | "coroutine.wrap function" => SWITCH,
        "string.gmatch iterator" => "string.gmatch",
        name => name,
    }
}

pub fn alternative(name: &str) -> Option<&'static str> {
    ALTERNATIVES.iter().find(|(known, _)| *known == name).map(|(_, advice)| *advice)
}

/// Whether a function takes as long when its caller is compiled.
pub fn stays_a_call(survey: &Survey<'_>, callee: FunctionId) -> bool {
    let name = cause_name(survey, callee);
    survey.profile.functions[callee].kind != FunctionKind::Builtin
        || alternative(name).is_some()
        || HEAVY.contains(&name)
        || NEVER_COMPILED.iter().any(|start| name.starts_with(start))
}
