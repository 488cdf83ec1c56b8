use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use vmscope_journal::{Fill, Measure, Priority, Writer};
use vmscope_target::clock::now_ns;

use super::sent::{Sent, hash};
use super::storm::Storm;
use crate::protocol::kind;
use crate::structures::{Global, Heap, Layout, Table, Text};

/// Where the records of one process go, and what only its loader knows.
pub trait Outlet {
    /// `None` if `fill` failed, or the journal was full.
    fn emit(&self, kind: u16, fill: Fill<'_>) -> Option<()>;

    fn emit_sample(&self, measure: Measure, kind: u16, fill: Fill<'_>) -> Option<()>;

    fn is_nearly_full(&self) -> bool;

    /// Sends the counts that have been held back, before the traces that they belong to go.
    fn emit_held_counts(&self, _state: &Tracked) {}

    /// The path of the library around an address, and the address's offset in the library.
    fn library_of<'b>(&self, address: usize, path: &'b mut [u8]) -> Option<(&'b [u8], usize)>;

    /// The exported symbol that starts at an address.
    fn symbol_at(&self, address: usize) -> Option<String>;

    /// Whether an older trace may get the names of its foreign calls, which takes allocations.
    fn may_allocate(&self) -> bool {
        false
    }

    /// Whether no reader wants the listings of a storm's traces that have no sample.
    fn may_outline(&self) -> bool {
        false
    }

    /// Sends a chunk's file, where the decoder cannot look for it.
    fn emit_source(&self, _chunk_name: Text<'_>) {}
}

/// What the decoder has to know of a build.
#[derive(Clone, Default, PartialEq)]
pub struct Greeting {
    pub version: String,
    /// Lines of `id name`.
    pub builtins: String,
    /// The addresses of the functions that traces call, in the order of the VM's table.
    pub helpers: Vec<u64>,
    pub last_ir_opcode: u8,
}

impl Greeting {
    pub fn send(&self, journal: &Writer, layout: &Layout, is_gc64: bool, folder: &[u8]) {
        journal.emit(kind::HELLO, Priority::Event, &|out| {
            out.bytes(self.version.as_bytes()).bytes(vmscope_target::arch::NAME.as_bytes());
            out.bytes(folder)
                .u64(layout.interpreter.start as u64)
                .u64(layout.interpreter.end as u64);
            out.u8(is_gc64.into()).u8(layout.funcf).u8(self.last_ir_opcode);
            let out = out.u32(8 * self.helpers.len() as u32);
            self.helpers
                .iter()
                .fold(out, |out, it| out.u64(*it))
                .bytes(self.builtins.as_bytes())
                .end()
        });
    }
}

/// A Lua state, as the decoder knows it.
#[derive(Default)]
pub struct Tracked {
    pub id: u32,
    pub global: usize,
    pub registry: usize,
    /// Traces may have been started, finished or flushed without the decoder being told.
    pub misses_events: AtomicBool,
    /// The epoch in which every trace so far was sent as it was finished, or zero.
    pub(super) complete_in: AtomicU32,
    /// Raised by each flush, after which the VM reuses addresses and numbers.
    pub(super) flushes: AtomicU32,
    /// The number of the highest trace that was sent, above a hash of it. Zero for none.
    pub(super) highest_trace: AtomicU64,
    pub(super) storm: Storm,
    sent_parameters: AtomicU64,
    /// Of the matched texts that were sent lately. Samples pay it off.
    pub(super) owed_text_bytes: AtomicUsize,
}

impl Tracked {
    pub fn new(id: u32, global: usize, registry: usize) -> Self {
        Self { id, global, registry, ..Self::default() }
    }

    /// Whether the decoder knows every trace, which saves looking each one up.
    #[inline]
    pub fn is_complete(&self, epoch: u32) -> bool {
        self.complete_in.load(Relaxed) == epoch && epoch != 0 && !self.misses_events.load(Relaxed)
    }

    /// The state has no trace now, and each new one will be sent or noted as missed.
    pub fn note_complete(&self, epoch: u32) {
        self.complete_in.store(epoch, Relaxed);
    }

    /// Also due before `misses_events` is cleared.
    pub fn note_missed_trace(&self) {
        self.complete_in.store(0, Relaxed);
    }

    pub fn announce(&self, outlet: &dyn Outlet, is_inherited: bool) -> Option<()> {
        let at = now_ns();
        outlet.emit(kind::OPEN, &|out| out.u32(self.id).u64(at).u8(is_inherited.into()).end())
    }

    /// For the thread that runs it.
    pub fn send_runnable(&self, outlet: &dyn Outlet, runnable_ns: u64) -> Option<()> {
        let at = now_ns();
        let fill: Fill<'_> = &|out| out.u32(self.id).u64(at).u64(runnable_ns).end();
        outlet.emit_sample(Measure::WaitingNs, kind::RUNNABLE, fill)
    }
}

#[derive(Clone, Copy)]
pub struct Describer<'a> {
    pub outlet: &'a dyn Outlet,
    pub sent: &'a Sent,
    /// Changes whenever the decoder may no longer know what was sent before.
    pub epoch: u32,
    pub layout: &'a Layout,
    pub state: &'a Tracked,
    pub memory: Heap<'a>,
    /// For the addresses that the VM has not handed over, where `memory` is a trusted one.
    pub checked: Heap<'a>,
}

impl<'a> Describer<'a> {
    #[inline]
    pub(super) fn key(&self, words: &[u64]) -> u64 {
        hash(self.epoch.into(), words)
    }

    #[inline]
    pub fn global(&self) -> Global<'a> {
        Global { address: self.state.global, memory: self.memory }
    }

    pub fn registry(&self) -> Table<'a> {
        // A host can replace even the registry.
        Table { address: self.state.registry, memory: self.checked }
    }

    pub fn with_checks(&self) -> Self {
        Self { memory: self.checked, ..*self }
    }

    /// Sends the JIT's flags and parameters if they have changed.
    pub fn parameters(&self) -> Option<()> {
        let (jit, global) = (self.layout.jit.as_ref()?, self.global());
        let (flags, parameters) = (global.jit_flags(jit)?, global.parameters(jit)?);
        let key = hash(self.key(&[flags.into()]), &parameters.map(u64::from));
        if self.state.sent_parameters.load(Relaxed) != key {
            self.outlet.emit(kind::PARAMETERS, &|out| {
                parameters
                    .iter()
                    .fold(out.u32(self.state.id).u32(flags), |out, it| out.u32(*it))
                    .end()
            })?;
            self.state.sent_parameters.store(key, Relaxed);
        }
        Some(())
    }
}
