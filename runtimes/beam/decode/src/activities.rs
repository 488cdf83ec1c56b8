//! A few words on what the VM was doing.

use vmscope_beam_agent::wire::routine::Routine;
use vmscope_beam_agent::wire::sample::{Activity, Sample};

pub const ETS_SCAN: &str = "ETS scan";
pub const KERNEL: &str = "kernel";
const CONVERTING: &str = "converting a term";
const LISTS: &str = "list operations";
const PORTS: &str = "port operations";
const TIMERS: &str = "handling timers";
const COLLECTING: &str = "garbage collection";

/// `builtin` is what the sample's innermost frame does. `None` leaves it to the name of the C function.
pub fn phrase(sample: &Sample<'_>, builtin: Option<&'static str>) -> Option<&'static str> {
    let routine = sample.routine.map(Routine::phrase);
    match sample.activity {
        _ if sample.is_in_kernel => Some(KERNEL),
        Activity::Gc => match sample.routine {
            Some(Routine::CollectEarly | Routine::CollectMailbox | Routine::Literals) => routine,
            _ => Some(COLLECTING),
        },
        _ if sample.routine.is_some_and(Routine::is_telling) => routine,
        Activity::Compiled | Activity::Native => builtin.or(routine),
        Activity::Exit => Some("ending a process"),
        Activity::Scheduling => routine.or(Some("scheduling")),
        Activity::Port => Some(PORTS),
        Activity::Poll => Some("polling for input"),
        Activity::Timers => Some(TIMERS),
    }
}

/// For a BIF, or a NIF that is part of ERTS.
pub fn of_builtin(module: &str, name: &str) -> Option<&'static str> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    Some(match module {
        "erlang" | "erts_internal" => return of_erlang(name),
        "ets"
            if starts(&[
                "select",
                "match",
                "delete_all",
                "internal_delete_all",
                "internal_select",
            ]) =>
        {
            ETS_SCAN
        }
        "ets" if starts(&["lookup", "member", "first", "last", "next", "prev"]) => "ETS lookup",
        "ets" if starts(&["insert", "update", "delete", "take"]) => "ETS update",
        "ets" => "ETS operations",
        "maps" => Routine::Map.phrase(),
        "lists" if starts(&["key", "member"]) => "searching a list",
        "lists" => LISTS,
        "binary" if starts(&["copy", "list_to_bin"]) => Routine::CopyBinary.phrase(),
        "binary" if starts(&["match", "split", "compile", "longest"]) => "searching a binary",
        "binary" => "binary operations",
        "re" => "regular expressions",
        "unicode" | "string" => "converting text",
        "math" => "float arithmetic",
        "persistent_term" => "persistent terms",
        "atomics" | "counters" => "atomic counters",
        "code" | "erts_code_purger" => Routine::Load.phrase(),
        "erts_literal_area_collector" => Routine::Literals.phrase(),
        "prim_file" | "prim_buffer" | "file" => "file operations",
        "prim_socket" | "prim_net" => "socket operations",
        "zlib" | "zstd" => "compression",
        _ => return None,
    })
}

fn of_erlang(name: &str) -> Option<&'static str> {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    Some(match name {
        "++" | "append" => "copying a list",
        "--" | "subtract" => LISTS,
        "length" => Routine::Length.phrase(),
        "!" | "send" => Routine::Send.phrase(),
        "get" | "put" | "erase" | "get_keys" => Routine::Dictionary.phrase(),
        "setelement" | "append_element" | "insert_element" | "delete_element" | "make_tuple" => {
            "copying a tuple"
        }
        "==" | "/=" | "=:=" | "=/=" | "<" | ">" | "=<" | ">=" | "min" | "max" | "cmp_term" => {
            Routine::Compare.phrase()
        }
        "error" | "throw" | "raise" => Routine::Exception.phrase(),
        "iolist_to_binary" | "list_to_binary" | "list_to_bitstring" | "iolist_to_iovec" => {
            Routine::CopyBinary.phrase()
        }
        "now" | "timestamp" => "reading the clock",
        "register" | "unregister" | "whereis" => "the registry of names",
        _ if has(&["spawn"]) => Routine::Spawn.phrase(),
        _ if has(&["garbage_collect"]) => COLLECTING,
        _ if has(&["loading", "load_", "purge", "_module", "_code", "beamfile"]) => {
            Routine::Load.phrase()
        }
        _ if has(&["term_to_", "to_term", "external_size"]) => Routine::Encode.phrase(),
        _ if has(&["phash"]) => Routine::Hash.phrase(),
        _ if has(&["md5", "crc32", "adler32"]) => "computing a checksum",
        _ if has(&["map_"]) => Routine::Map.phrase(),
        _ if has(&["_timer", "send_after"]) => TIMERS,
        _ if has(&["_time", "time_"]) => "reading the clock",
        _ if has(&["monitor", "link", "alias"]) => "links and monitors",
        _ if has(&["process_info", "processes", "is_process_alive"]) => "inspecting processes",
        _ if has(&["_to_"]) => CONVERTING,
        _ if name.starts_with("port_") || name == "open_port" => PORTS,
        _ => return None,
    })
}

#[test]
fn builtins_are_told_apart_by_their_names() {
    for (module, name, activity) in [
        ("ets", "select_count", Some(ETS_SCAN)),
        ("ets", "delete", Some("ETS update")),
        ("erlang", "term_to_binary", Some("encoding or decoding a term")),
        ("erlang", "port_to_list", Some(CONVERTING)),
        ("erts_internal", "prepare_loading", Some("loading code")),
        ("erlang", "function_exported", None),
        ("crypto", "hash_nif", None),
    ] {
        assert_eq!(of_builtin(module, name), activity, "{module}:{name}");
    }
}
