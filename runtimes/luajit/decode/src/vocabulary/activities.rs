//! What the VM's routines do, in its users' words. A stripped build has no names but those of its
//! API and of the helpers that traces call; for the rest, the built-in or the bytecode tells.

use std::sync::LazyLock;

pub const COLLECTING: &str = "garbage collection";
pub const COMPILING: &str = "compiling a trace";
pub const LEAVING_TRACE: &str = "leaving a trace";
pub const PARSING: &str = "parsing source";
pub const PARSING_AGAIN: &str = "parsing source again";
pub const BACKTRACKING: &str = "pattern backtracking";
pub const FFI_CALL: &str = "FFI call";
pub const FFI_CALLBACK: &str = "FFI callback";
pub const GENERATED: &str = "in generated code";
pub const RECORDING: &str = "vmscope's own work";
pub const REHASHING: &str = "table rehash";
pub const ADDING_KEY: &str = "adding a table key";
pub const SEARCHING: &str = "searching a string";
pub const MATCHING: &str = "pattern matching";
const FORMATTING: &str = "formatting";
const MAKING_STRING: &str = "making a string";
const BUILDING_STRING: &str = "building a string";
const MAKING_TABLE: &str = "making a table";
const LOOKUP: &str = "table lookup";
const STORE: &str = "table store";
const ITERATING: &str = "iterating over a table";
const LENGTH: &str = "finding a table's length";
const TO_NUMBER: &str = "converting a string to a number";
const COMPARING: &str = "comparing values";
const THROWING: &str = "throwing an error";
const MAKING_CLOSURE: &str = "making a closure";
const ALLOCATING: &str = "allocating";
pub const CALLING: &str = "calling a function";
const FFI_DATA: &str = "working on FFI data";
const RANDOM: &str = "making a random number";
const SERIALISING: &str = "serialising";

/// Those that give the collector its work.
pub const MAKING_GARBAGE: [&str; 10] = [
    MAKING_STRING,
    BUILDING_STRING,
    FORMATTING,
    MAKING_TABLE,
    MAKING_CLOSURE,
    ALLOCATING,
    REHASHING,
    FFI_DATA,
    PARSING,
    PARSING_AGAIN,
];

/// An activity, and the starts of the names that stand for it. The first row that fits counts.
type Table = &'static [(&'static str, &'static str)];

/// These say more than the code that has called them.
const ROUTINES: Table = &[
    (ADDING_KEY, "lj_tab_newkey"),
    (REHASHING, "rehashtab lj_tab_resize lj_tab_reasize"),
    (MAKING_TABLE, "lj_tab_new lj_tab_dup lj_tab_clone lua_createtable"),
    ("clearing a table", "lj_tab_clear"),
    (LENGTH, "lj_tab_len"),
    (ITERATING, "lj_tab_keyindex lj_tab_next lj_tab_nkeys lj_tab_is lua_next"),
    (FORMATTING, "lj_strfmt_"),
    (MAKING_STRING, "lj_str_new lj_buf_tostr lua_pushlstring lua_pushstring"),
    (SEARCHING, "lj_str_find"),
    (COMPARING, "lj_str_cmp"),
    (TO_NUMBER, "lj_strscan_"),
    (BUILDING_STRING, "lj_buf_put lj_bufx_ luaL_add luaL_pushresult lua_concat"),
    (SERIALISING, "lj_serialize_"),
    (COLLECTING, "lj_gc_step lua_gc"),
    (FFI_DATA, "lj_cdata_ lj_carith_"),
    (RANDOM, "lj_prng_ lj_math_random"),
    (THROWING, "lua_error luaL_error luaL_traceback _Unwind_"),
    (PARSING, "lua_load luaL_load"),
];

/// These count only where nothing else is known.
const GENERAL_ROUTINES: Table = &[
    (ALLOCATING, "lj_mem_ lj_alloc_ lua_newuserdata lua_newthread"),
    (COLLECTING, "lj_gc_"),
    (LOOKUP, "lua_rawget lua_getfield lua_gettable"),
    (STORE, "lua_rawset lua_setfield lua_settable"),
    ("Lua's C API", "lua_ luaL_"),
];

/// All that these call is part of their work.
const WHOLE_BUILTINS: Table = &[
    (MATCHING, "string.find string.match string.gmatch string.gsub"),
    (FORMATTING, "string.format buffer.method.putf"),
    ("sorting", "table.sort"),
    (PARSING, "load dofile ffi.cdef"),
    (THROWING, "error assert debug.traceback"),
    (COLLECTING, "collectgarbage"),
    ("finding a module", "require package."),
];

const BUILTINS: Table = &[
    (FORMATTING, "tostring"),
    (TO_NUMBER, "tonumber"),
    (SERIALISING, "buffer.encode buffer.decode"),
    (BUILDING_STRING, "table.concat string.rep buffer."),
    (MAKING_STRING, "string.sub string.lower string.upper string.reverse string.char string.dump"),
    ("shifting an array", "table.insert"),
    (MAKING_TABLE, "table.new table.pack table.clone"),
    (ITERATING, "next pairs ipairs unpack table."),
    (LOOKUP, "rawget"),
    (STORE, "rawset"),
    (RANDOM, "math.random"),
    (FFI_CALL, "ffi.meta.__call"),
    (FFI_CALLBACK, "ffi.callback."),
    (FFI_DATA, "ffi."),
    ("making or switching coroutines", "coroutine."),
    ("inspecting the stack", "debug."),
    ("input and output", "io. print"),
    ("running a built-in", ""),
];

const BYTECODES: Table = &[
    (REHASHING, "TSETM"),
    (STORE, "TSET GSET"),
    (LOOKUP, "TGET GGET"),
    (BUILDING_STRING, "CAT"),
    (MAKING_TABLE, "TNEW TDUP"),
    (MAKING_CLOSURE, "FNEW"),
    ("closing upvalues", "UCLO"),
    (COLLECTING, "USET"),
    (LENGTH, "LEN"),
    ("arithmetic on other values than numbers", "ADD SUB MUL DIV MOD POW UNM"),
    (COMPARING, "IS"),
    (CALLING, "CALL FUNC RET VARG ITER"),
];

/// Most samples ask for several names, so each table is split into its words once.
macro_rules! find {
    ($table:ident, $name:expr) => {{
        static STARTS: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| split($table));
        find(&STARTS, $name)
    }};
}

fn split(table: Table) -> Vec<(&'static str, &'static str)> {
    table
        .iter()
        .flat_map(|(activity, starts)| starts.split(' ').map(|it| (*activity, it)))
        .collect()
}

fn find(starts: &[(&'static str, &str)], name: &str) -> Option<&'static str> {
    starts.iter().find(|(_, start)| name.starts_with(start)).map(|(activity, _)| *activity)
}

/// Whether it is `SYMBOL in LIBRARY` or `in LIBRARY`, and none of these.
pub fn is_foreign(activity: &str) -> bool {
    activity.split(' ').any(|word| word == "in")
}

pub fn of_routine(symbol: &str) -> Option<&'static str> {
    find!(ROUTINES, symbol)
}

pub fn of_general_routine(symbol: &str) -> Option<&'static str> {
    find!(GENERAL_ROUTINES, symbol)
}

pub fn of_whole_builtin(name: &str) -> Option<&'static str> {
    find!(WHOLE_BUILTINS, name)
}

pub fn of_builtin(name: &str) -> Option<&'static str> {
    find!(BUILTINS, name)
}

pub fn of_bytecode(opcode: &str) -> Option<&'static str> {
    find!(BYTECODES, opcode)
}
