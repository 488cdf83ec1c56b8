//! Finds the name under which a C function was published, such as `cjson.decode`.

use vmscope_probe::Priority;

use super::code::Sent;
use super::layout::{Function, Table, Text, Value, object};
use super::memory::{Memory, ReadablePages};
use super::output;
use super::state::State;
use crate::protocol::{Callable, kind};

/// `vim.api.nvim_call` is three tables deep.
const DEEPEST: usize = 3;
/// Bounds the search, which runs once for each C function that is seen.
const MOST_ENTRIES: u32 = 100_000;
const MOST_ENTRIES_PER_TABLE: u32 = 2048;
const MOST_KEY_BYTES: usize = 64;

static SENT: Sent<1024> = Sent::new();

/// Safe in a signal handler.
pub fn introduce(state: &State, memory: Memory<'_>, address: u64) {
    let key = Sent::<1>::key(&[address]);
    // With no room for the answer, the search would be made again on every tick.
    if SENT.contains(key) || output::is_nearly_full() {
        return;
    }
    // A host can replace even the registry, whose address we keep.
    let pages = ReadablePages::new();
    let memory = memory.at_least_checked(&pages);
    let mut search = Search { wanted: address, budget: MOST_ENTRIES, path: [None; DEEPEST] };
    let registry = Table { address: state.registry, memory };
    let modules = state.loaded_modules(memory).unwrap_or(registry);
    let globals = state.global(memory).main_thread().and_then(|main| main.globals());
    let globals = globals.map_or(modules, |address| Table { address, memory });
    // The registry has the metatables of C libraries, and so their methods.
    let mut rounds =
        [(modules, 2), (globals, 2), (globals, 3), (registry, 2), (registry, 3), (modules, 3)]
            .into_iter();
    let found = rounds.find(|(root, depth)| search.descend(*root, 0, *depth));
    let path = &search.path[..found.map_or(0, |(_, depth)| depth)];
    let sent = output::emit(kind::NATIVE, Priority::Event, |out| {
        out.u64(address);
        path.iter().try_for_each(|key| out.copy(memory, (*key)?.start(MOST_KEY_BYTES)?).map(drop))
    });
    if sent.is_some() {
        SENT.insert(key);
    }
}

struct Search<'a> {
    wanted: u64,
    budget: u32,
    path: [Option<Text<'a>>; DEEPEST],
}

impl<'a> Search<'a> {
    fn descend(&mut self, table: Table<'a>, level: usize, depth: usize) -> bool {
        let memory = table.memory;
        let entries = table.node_mask().map_or(0, |mask| mask.saturating_add(1));
        let entries = entries.min(MOST_ENTRIES_PER_TABLE).min(self.budget);
        self.budget -= entries;
        table.fields(entries).any(|(key, value)| {
            self.path[level] = Some(key);
            if level + 1 == depth {
                return self.is_wanted(memory, value);
            }
            let inner = value.object(object::TABLE).map(|address| Table { address, memory });
            inner.is_some_and(|inner| self.descend(inner, level + 1, depth))
        })
    }

    fn is_wanted(&self, memory: Memory<'_>, value: Value) -> bool {
        let function =
            value.object(object::FUNCTION).and_then(|address| Function::at(memory, address));
        function.and_then(Function::callable) == Some(Callable::Native(self.wanted))
    }
}
