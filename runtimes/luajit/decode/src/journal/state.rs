//! What is alive in one Lua state's JIT: its parameters, traces and exits, until a flush.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use vmscope_collect::{Definition, needed_by};
use vmscope_journal::Cursor;
use vmscope_luajit_vm::protocol::Start;
use vmscope_luajit_vm::raw::PARAMETERS;
use vmscope_model::*;

use super::Scene;
use super::aborts::AbortKey;
use super::execution::Counts;
use super::traces::LiveTrace;

const OPTIMISATIONS: [&str; 11] =
    ["fold", "cse", "dce", "fwd", "dse", "narrow", "loop", "abc", "sink", "fuse", "fma"];
const FIRST_OPTIMISATION_BIT: usize = 16;

#[derive(Default)]
pub struct LuaState {
    pub number: u32,
    pub thread: Option<ThreadId>,
    parameters: [u32; PARAMETERS.len()],
    pub traces: FxHashMap<u16, LiveTrace>,
    /// Trace numbers by the address of their machine code.
    addresses: BTreeMap<u64, u16>,
    pub aborts: FxHashMap<AbortKey, AbortId>,
    /// Counts that have not been passed on yet.
    exits: FxHashMap<(TraceId, u16), Exit>,
    since_flush: SinceFlush,
    /// How many there have been, and the bytes of their machine code.
    all_traces: (u64, u64),
    /// Its latest flush was not the program's wish.
    pub has_hit_limit: bool,
    pub counts: Counts,
    /// The native frames of its latest sample of waiting.
    pub asleep: super::native::Unwound,
    /// Its thread's latest sample of time, and the spans that it was in.
    pub latest: Option<(Sample, Vec<super::keeper::Series>)>,
}

#[derive(Default)]
struct SinceFlush {
    traces: u32,
    highest_number: u16,
    machine_bytes: u64,
    /// The latest event was an abort for want of room for machine code.
    out_of_room: bool,
}

impl LuaState {
    pub fn new(number: u32) -> Self {
        Self { number, ..Self::default() }
    }

    pub fn close(&mut self) {
        *self = Self { thread: self.thread, ..Self::new(self.number) };
    }

    fn parameter(&self, name: &str) -> u64 {
        PARAMETERS
            .iter()
            .position(|known| *known == name)
            .map_or(0, |index| self.parameters[index].into())
    }

    pub fn add_trace(&mut self, number: u16, trace: LiveTrace) {
        let since = &mut self.since_flush;
        since.traces = since.traces.saturating_add(1);
        since.highest_number = since.highest_number.max(number);
        since.machine_bytes += trace.code.end - trace.code.start;
        since.out_of_room = false;
        self.all_traces =
            (self.all_traces.0 + 1, self.all_traces.1 + (trace.code.end - trace.code.start));
        let address = trace.code.start;
        if let Some(collected) = self.traces.insert(number, trace) {
            self.addresses.remove(&collected.code.start);
        }
        self.addresses.insert(address, number);
    }

    /// After a flush.
    pub fn forget_traces(&mut self) {
        self.since_flush = SinceFlush::default();
        self.traces.clear();
        self.addresses.clear();
        self.aborts.retain(|key, _| key.origin == Origin::Root);
    }

    pub fn note_abort(&mut self, code: Name) {
        self.since_flush.out_of_room = code == "MCODEAL";
    }

    /// The number of the trace whose machine code holds an address.
    pub fn trace_at(&self, address: u64) -> Option<u16> {
        let (_, number) = self.addresses.range(..=address).next_back()?;
        self.traces.get(number)?.code.contains(&address).then_some(*number)
    }

    /// A side trace whose parent was lost counts as a root.
    pub fn origin(&self, start: Start) -> Origin {
        match self.traces.get(&start.parent).map(|parent| parent.id) {
            None => Origin::Root,
            Some(parent) if start.exit == Start::STITCH => Origin::Stitch { parent },
            Some(parent) => Origin::Side { parent, exit: start.exit },
        }
    }

    pub fn count_exit(&mut self, trace: u16, number: u16, count: u64) {
        let Some(trace) = self.traces.get(&trace) else { return };
        let side = trace.sides.iter().find(|side| side.exit == number);
        let exit = self.exits.entry((trace.id, number)).or_insert(Exit {
            number,
            count: 0,
            exact: true,
            to: None,
        });
        exit.count = exit.count.saturating_add(count);
        (exit.to, exit.exact) = side.map_or((None, true), |side| (Some(side.trace), side.counted));
    }

    pub fn report_exits(&mut self, out: &mut Builder) {
        let mut exits: Vec<_> = self.exits.drain().collect();
        exits.order_by_key(|(key, _)| *key);
        exits.into_iter().for_each(|((trace, _), exit)| out.push(Fact::Exit(trace, exit)));
    }

    pub fn held(&self, held: &mut Vec<Definition>) {
        held.extend(self.latest.iter().flat_map(|(sample, _)| needed_by(sample)));
        held.extend(self.thread.map(Definition::from).into_iter().chain(self.counts.held()));
        held.extend(self.exits.keys().map(|(trace, _)| Definition::from(*trace)));
        for trace in self.traces.values() {
            held.push(trace.id.into());
            held.extend(trace.sides.iter().map(|side| Definition::from(side.trace)));
        }
    }

    /// From outside, the last traces before a flush go unseen. So this takes the limit that would
    /// be reached first, if the state was ever seen with half as much.
    fn inferred_flush_cause(&self, most_traces: u64) -> (&'static str, String) {
        let (maxtrace, maxmcode) = (self.parameter("maxtrace"), self.parameter("maxmcode"));
        let (traces, machine_bytes) = self.all_traces;
        let fit = (1024 * maxmcode).saturating_mul(traces) / machine_bytes.max(1);
        match maxtrace.min(fit) {
            limit if 2 * most_traces < limit => {
                ("unknown", "its cause cannot be seen from outside".into())
            }
            _ if maxtrace <= fit => {
                ("maxtrace", format!("the number of traces neared its limit (maxtrace={maxtrace})"))
            }
            _ => ("maxmcode", format!("machine code neared its limit (maxmcode={maxmcode})")),
        }
    }

    /// The event has no cause, so this goes by what happened just before it.
    fn flush_cause(&self) -> (&'static str, String) {
        let since = &self.since_flush;
        let (maxtrace, maxmcode) = (self.parameter("maxtrace"), self.parameter("maxmcode"));
        // Areas are never quite full, and also hold the exit stubs.
        let nearly_full =
            since.machine_bytes + 1024 * self.parameter("sizemcode") >= 1024 * maxmcode * 3 / 4;
        if since.out_of_room && nearly_full {
            ("maxmcode", format!("machine code reached its limit (maxmcode={maxmcode})"))
        } else if since.out_of_room {
            (
                "mcode-allocation",
                "no memory for machine code was free within jump range of the VM".into(),
            )
        } else if maxtrace > 0
            && u64::from(since.highest_number) >= maxtrace.min(u16::MAX as u64 - 1)
        {
            ("maxtrace", format!("the number of traces reached its limit (maxtrace={maxtrace})"))
        } else {
            ("requested", "the program asked for it, as jit.flush() does".into())
        }
    }
}

impl Scene<'_> {
    pub fn parameters(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (flags, out) = (record.u32()?, &mut *self.functions.out);
        self.process.set("jit", if flags & 1 == 1 { "on" } else { "off" }.into(), out);
        let enabled = OPTIMISATIONS
            .iter()
            .zip(FIRST_OPTIMISATION_BIT..)
            .filter(|(_, bit)| flags >> bit & 1 == 1);
        self.process.set(
            "optimisations",
            enabled.map(|(name, _)| *name).collect::<Vec<_>>().join(" "),
            out,
        );
        for (name, value) in PARAMETERS.iter().zip(&mut self.state.parameters) {
            *value = record.u32()?;
            self.process.set(name, value.to_string(), out);
        }
        Some(())
    }

    pub fn flush(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (at_ns, thread) = (self.read_time(&mut record)?, self.thread());
        let state = &mut *self.state;
        let (code, reason) = match record.u32() {
            Some(most_traces) => state.inferred_flush_cause(most_traces.into()),
            None => state.flush_cause(),
        };
        let SinceFlush { traces, machine_bytes, .. } = state.since_flush;
        state.has_hit_limit = code != "requested";
        state.forget_traces();
        self.functions.out.push(Fact::Flush(Flush {
            thread,
            at_ns,
            code: code.into(),
            reason,
            traces,
            machine_bytes,
        }));
        Some(())
    }

    pub fn exit(&mut self, mut record: Cursor<'_>) -> Option<()> {
        self.state.count_exit(record.u16()?, record.u16()?, record.u32()?.into());
        Some(())
    }

    pub fn counted_exit(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (address, exit, count) = (record.u64()?, record.u16()?, record.u64()?);
        if let Some(trace) = self.state.trace_at(address) {
            self.state.count_exit(trace, exit, count);
        }
        Some(())
    }
}
