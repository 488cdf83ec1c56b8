//! Notices when traces come by the thousand, as in a flush loop, and completes their outlines later.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};

use super::describer::Describer;
use crate::structures::Trace;

const SECOND_NS: u64 = 1_000_000_000;
/// A storm has more traces in a second than the VM keeps at once by default.
const MANY_TRACES: u16 = 1000;

#[derive(Default)]
pub struct Storm {
    /// A second ends only when the process has had as much CPU time, since the same work would
    /// else be a storm on an idle machine and none on a busy one.
    second_start_cpu_ns: AtomicU64,
    second_end_ns: AtomicU64,
    traces: AtomicU16,
    goes_on: AtomicBool,
    outlined: [OnceLock<Box<[Extent]>>; BLOCKS],
}

/// Where the code lay of the last outline with some number: the low half of its address, below its length.
/// Reading the VM's own traces would take a system call for each.
type Extent = AtomicU64;
const BLOCKS: usize = 32;
const BLOCK_TRACES: usize = (1 << u16::BITS) / BLOCKS;

impl Storm {
    /// Counts a new trace, and tells whether it is one of a storm.
    pub fn admits(&self, at_ns: u64, cpu_ns: impl FnOnce() -> u64) -> bool {
        let (mut traces, end_ns) = (self.traces.load(Relaxed), self.second_end_ns.load(Relaxed));
        if at_ns >= end_ns {
            let cpu_ns = cpu_ns();
            let mut used_ns = cpu_ns.abs_diff(self.second_start_cpu_ns.load(Relaxed));
            if used_ns >= SECOND_NS || end_ns == 0 {
                let is_recent = used_ns < 2 * SECOND_NS || at_ns - end_ns < SECOND_NS;
                self.goes_on.store(traces > MANY_TRACES && is_recent, Relaxed);
                self.second_start_cpu_ns.store(cpu_ns, Relaxed);
                (traces, used_ns) = (0, 0);
            }
            self.second_end_ns.store(at_ns + SECOND_NS - used_ns, Relaxed);
        }
        self.traces.store(traces.saturating_add(1), Relaxed);
        traces >= MANY_TRACES || self.goes_on.load(Relaxed)
    }

    pub fn note_outline(&self, number: u16, code: Range<usize>) {
        let new = || (0..BLOCK_TRACES).map(|_| Extent::new(0)).collect();
        let block = self.outlined[usize::from(number) / BLOCK_TRACES].get_or_init(new);
        let extent = (code.len() as u64) << 32 | u64::from(code.start as u32);
        block[usize::from(number) % BLOCK_TRACES].store(extent, Relaxed);
    }

    /// The numbers of the outlines whose start and length fit. A flush may have taken them since.
    fn outlines(&self, fits: impl Fn(u32, u32) -> bool) -> impl Iterator<Item = u16> {
        let blocks = self.outlined.iter().zip((0..).step_by(BLOCK_TRACES));
        let extents =
            blocks.filter_map(|(block, first)| Some(block.get()?.iter().zip(first..))).flatten();
        extents.filter_map(move |(extent, number): (_, usize)| {
            let extent = extent.load(Relaxed);
            (extent != 0 && fits(extent as u32, (extent >> 32) as u32)).then_some(number as u16)
        })
    }
}

impl Describer<'_> {
    /// Sends the rest of the trace that has one of the addresses, if that may have only an outline.
    /// The VM names none while it collects, and in a trace's first instructions the one before.
    pub(super) fn trace_at(&self, named: u16, addresses: [usize; 2]) -> Option<()> {
        let has_one = |number: &u16| {
            let code = self.find_trace(*number).and_then(Trace::machine_code);
            code.is_some_and(|code| addresses.iter().any(|address| code.contains(address)))
        };
        let may_have_one =
            |start, length| addresses.iter().any(|it| (*it as u32).wrapping_sub(start) < length);
        (!has_one(&named)).then_some(())?;
        self.older_trace(self.state.storm.outlines(may_have_one).find(has_one)?)
    }

    /// Sends the rest of the first traces that no flush has taken.
    pub fn survivors(&self) {
        let first = self.state.storm.outlines(|_, _| true).take_while(|it| *it <= MANY_TRACES);
        let outlined = first.filter(|number| self.has_outline(*number));
        outlined.for_each(|number| _ = self.older_trace(number));
    }
}

#[test]
fn a_storm_starts_after_many_traces_and_ends_with_a_calm_second() {
    // With one core, with a sixth of one, and with four.
    for [wall_stretch, cpu_stretch] in [[1, 1], [6, 1], [1, 4]] {
        let storm = Storm::default();
        let outlined = |(second, traces): (u64, u64)| {
            let times_ns =
                (0..traces).map(|number| second * SECOND_NS + number * SECOND_NS / traces);
            times_ns.filter(|ns| storm.admits(ns * wall_stretch, || ns * cpu_stretch)).count()
        };
        let seconds = [(5, 1000), (6, 1500), (7, 70_000), (8, 900), (9, 900), (10, 1001), (12, 5)];
        assert_eq!(seconds.map(outlined), [0, 500, 70_000, 900, 0, 1, 0]);
    }
}

#[test]
fn an_outline_is_found_by_its_code_until_its_number_is_used_again() {
    let storm = Storm::default();
    let at = |address: u32| {
        Vec::from_iter(storm.outlines(|start, length| address.wrapping_sub(start) < length))
    };
    storm.note_outline(u16::MAX, 0x1_ffff_fff0..0x2_0000_0010);
    storm.note_outline(7, 0x100..0x200);
    assert_eq!([8, 0x10, 0x1ff].map(at), [&[u16::MAX][..], &[], &[7]]);
    storm.note_outline(7, 0x300..0x400);
    assert_eq!([0x1ff, 0x300].map(at), [&[][..], &[7]]);
}
