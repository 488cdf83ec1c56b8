//! Reads what the agent would ask a scratch state for: the names of the built-ins, and the
//! addresses of the functions that traces call.

use std::collections::BTreeMap;

use vmscope_luajit_vm::describe::Greeting;
use vmscope_luajit_vm::raw::ir_opcode;
use vmscope_luajit_vm::structures::*;
use vmscope_modules::Space;

const LIBRARIES: &str = "_G coroutine math bit string table io os debug jit jit.opt jit.util jit.profile ffi string.buffer";
/// These have the first ids in every build, and hosts like to replace them.
const FIRST: &str = "assert type next pairs ipairs_aux ipairs getmetatable setmetatable getfenv setfenv rawget rawset rawequal";
/// Those that no table holds, in the order of their ids, which end with that of the last.
const UNLISTED: [&str; 3] = [
    "coroutine.wrap_aux coroutine.wrap",
    "string.gmatch_aux string.gmatch",
    "ffi.clib.__index ffi.clib.__newindex ffi.clib.__gc ffi.callback.free ffi.callback.set ffi.cdef",
];

fn text(text: Text<'_>) -> Option<String> {
    Some(String::from_utf8_lossy(text.read(&mut [0; 64])?).into())
}

fn builtin_id(memory: Heap<'_>, value: Value) -> Option<u8> {
    Function::at(memory, value.object(object::FUNCTION)?)?
        .builtin_id()
        .filter(|id| *id > Function::C)
}

/// Adds the names that this state shows. A library that it has not loaded yet has none.
pub fn name_builtins(
    names: &mut BTreeMap<u8, String>,
    global: Global<'_>,
    layout: &Layout,
    registry: Table<'_>,
) {
    let (memory, modules) = (global.memory, registry.loaded_modules().unwrap_or(registry));
    names.extend((Function::C + 1..).zip(FIRST.split(' ').map(String::from)));
    // `gcroot` has the metatables of the basic types.
    let roots = (0..48).map(|index| {
        global.address + layout.current_thread + index * memory.shape.reference_bytes()
    });
    let roots = roots
        .filter_map(|at| memory.reference(at))
        .filter(|it| object_type(memory, *it) == Some(object::TABLE));
    let cdata =
        roots.map(|address| Table { address, memory }).find(|it| it.field("__ipairs").is_some());
    let methods = [("io.method.", registry.table("FILE*")), ("ffi.meta.", cdata)]
        .map(|(prefix, it)| (prefix.into(), it));
    let libraries = LIBRARIES.split(' ').map(|name| {
        (
            format!("{name}.").replace("_G.", "").replace("string.buffer", "buffer"),
            modules.table(name),
        )
    });
    // The globals come after the libraries, as a program may have copied anything there.
    for (prefix, table) in libraries.rev().chain(methods).chain([(String::new(), Some(modules))]) {
        for (key, value) in table.into_iter().flat_map(|table| table.fields(1 << 14)) {
            if let Some((id, key)) = builtin_id(memory, value).and_then(|id| Some((id, text(key)?)))
            {
                names.entry(id).or_insert_with(|| format!("{prefix}{key}"));
            }
        }
    }
    for run in UNLISTED {
        let last =
            names.iter().find(|(_, name)| run.ends_with(&format!(" {name}"))).map(|(id, _)| *id);
        let ids = last.into_iter().flat_map(|last| (0..=last).rev());
        names.extend(ids.zip(run.rsplit(' ').map(String::from)));
    }
}

/// `lj_ir_callinfo`: a long table of functions, each with flags, that ends in six empty ones.
fn helpers(memory: Heap<'_>, space: &Space, layout: &Layout) -> Option<Vec<u64>> {
    const FEWEST: usize = 80;
    const MOST_BYTES: usize = 64 << 20;
    let home = &space.mapping_at(layout.interpreter.start)?.file;
    let is_entry = |[function, flags]: &[u64; 2]| {
        (1..1 << 32).contains(flags)
            && *flags as u8 <= 8
            && (*function == 0 || space.module_at(*function as usize).is_some())
    };
    space.mappings.iter().filter(|it| it.file == *home && !it.is_executable()).find_map(|mapping| {
        let mut words = vec![0u64; mapping.range.len().min(MOST_BYTES) / 8];
        memory.copy(mapping.range.start, vmscope_target::memory::bytes_of(&mut words))?;
        // Only x86-64 aligns it to the size of an entry.
        let runs =
            |skipped: usize| words[skipped..].as_chunks::<2>().0.split(|entry| !is_entry(entry));
        let entries = [0, 1].into_iter().flat_map(runs);
        let mut tables = entries
            .filter(|run| run.len() >= FEWEST)
            .map(|run| Vec::from_iter(run.iter().map(|it| it[0])));
        tables.find(|functions| functions[0] != 0 && functions.ends_with(&[0; 6]))
    })
}

pub fn version(registry: Table<'_>) -> String {
    let field = || registry.loaded_modules()?.table("jit")?.field("version");
    let version = field().and_then(|value| text(Text::at(registry.memory, value.address())?));
    version.unwrap_or_else(|| "LuaJIT 2.1".into())
}

pub fn greeting(space: &Space, layout: &Layout, registry: Table<'_>) -> Greeting {
    let memory = registry.memory;
    Greeting {
        version: version(registry),
        builtins: String::new(),
        helpers: layout.jit.and_then(|_| helpers(memory, space, layout)).unwrap_or_default(),
        last_ir_opcode: match memory.shape {
            Shape { is_modern: true, .. } => ir_opcode::CARG,
            Shape { has_string_ids: false, .. } => ir_opcode::OLD_CARG,
            _ => 0,
        },
    }
}
