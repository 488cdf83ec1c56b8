//! The slow path of a step: new edges, counters that have run out, and timing.

use std::time::Instant;

use super::Recorder;
use crate::description::LARGEST_PC;
use crate::tally::{Edge, Site, Slot, slot_of};
use crate::tree::Place;
use crate::{Error, Level};

/// At most, one execution in this many is looked at, on average.
const SPARSEST: u64 = 1024;
/// The same where nothing is timed, and a look only tells under which stack an instruction runs.
const SPARSEST_UNTIMED: u64 = 8192;
/// An edge's next gap is at most this part of its executions so far, so rare ones are all timed.
const WARM_UP_DIVISOR: u64 = 16;
/// An instruction is timed about once in this much of its own time, or else always.
const SLOW_NS: f64 = 50_000.0;
const PEAK_DECAY: f64 = 0.98;

pub(super) struct Timer {
    pub edge: usize,
    started: Instant,
}

impl Recorder {
    #[cold]
    #[inline(never)]
    pub(crate) fn step_slowly(&mut self, pc: u32, opcode: u32) {
        let mut now = self.timer.as_ref().map(|_| Instant::now());
        let timed_edge = self.timer.as_ref().map(|timer| timer.edge);
        let was_timing = now.is_some_and(|now| self.stop_timer(now));
        let known_edges = self.edges.len();
        let (row, node) = match self.find_edge(pc, opcode, timed_edge) {
            Ok(found) => found,
            Err(error) => return self.fail(error),
        };
        if let Some(before) = timed_edge {
            self.edges[before].successor = row;
        }
        self.mark_unflushed();
        let left = self.edges[row].left(&mut self.slots);
        if *left > 0 {
            *left -= 1;
            self.overhead += now.map(|now| now.elapsed()).unwrap_or_default();
        } else {
            let entered = *now.get_or_insert_with(Instant::now);
            self.observe(row, Place { node, pc: Some(pc) });
            let updated = self.update_if_due(entered);
            // Timing every step, one reading of the clock ends one time and starts the next.
            // The usual work in between is part of the floor that is taken off.
            let is_usual = was_timing && !updated && self.edges.len() == known_edges;
            let started = if self.level == Level::Full && is_usual {
                entered
            } else {
                let left = Instant::now();
                self.overhead += left - entered;
                left
            };
            self.timer = (self.level >= Level::Timing).then_some(Timer { edge: row, started });
        }
        self.set_position(pc + 1);
    }

    /// The edge's row, and the current node of the call tree.
    fn find_edge(
        &mut self,
        pc: u32,
        opcode: u32,
        before: Option<usize>,
    ) -> Result<(usize, u32), Error> {
        let Some(frame) = self.frames.last() else { return Err(Error::OutsideFunction) };
        let (function, node, from) = (frame.function, frame.node, self.position());
        if let Some(row) = before.map(|before| self.edges[before].successor)
            && let edge = &self.edges[row]
            && (edge.function, edge.from, edge.to) == (function, from, pc)
            && self.sites[edge.site].opcode == opcode
        {
            return Ok((row, node));
        }
        if !self.known_opcodes.contains(&opcode) {
            if !self.shared.book().opcodes.contains_key(&opcode) {
                return Err(Error::UnknownOpcode(opcode));
            }
            self.known_opcodes.insert(opcode);
        }
        if let Some(row) = self.edge_rows.get(&(function, from, pc)) {
            return Ok((*row, node));
        }
        if pc > LARGEST_PC {
            return Err(Error::PcTooLarge(pc));
        }
        let site = *self.site_rows.entry((function, pc)).or_insert_with(|| {
            self.sites.push(Site { function, pc, opcode, ..Site::default() });
            self.sites.len() - 1
        });
        // The fast path goes on to the slot after `pc` without looking whether it is there.
        let needed = slot_of(from.max(pc + 1) as usize) + 1;
        self.slots.resize(self.slots.len().max(needed), Slot::EMPTY);
        let ledger_row = self.ledger.row(Place { node, pc: Some(pc) });
        self.edge_rows.insert((function, from, pc), self.edges.len());
        self.edges.push(Edge {
            function,
            from,
            to: pc,
            site,
            successor: 0,
            way: self.slots[slot_of(from as usize)].admit(pc),
            spare: 0,
            granted: 0,
            count: 0,
            flushed: 0,
            count_row: ledger_row,
            time_row: ledger_row,
            latest_ns: None,
        });
        Ok((self.edges.len() - 1, node))
    }

    /// Counts this execution, and lets a number of the next ones pass. The number is random, or
    /// it could keep step with a pattern in the program.
    fn observe(&mut self, row: usize, place: Place) {
        let edge = &mut self.edges[row];
        let site = &mut self.sites[edge.site];
        // At `full` nothing is granted, and the call alone shows in the benchmark.
        if edge.granted > 0 {
            edge.settle(&mut self.slots, site, &mut self.ledger);
        }
        if self.ledger.rows[edge.count_row].0 != place {
            edge.count_row = self.ledger.row(place);
        }
        edge.time_row = edge.count_row;
        edge.count += 1;
        self.ledger.rows[edge.count_row].1.instructions += 1;
        if self.level != Level::Full {
            let by_time = (SLOW_NS / site.peak_ns) as u64;
            let sparsest = if self.level == Level::Timing { SPARSEST } else { SPARSEST_UNTIMED };
            let mean_gap = (edge.count / WARM_UP_DIVISOR).min(by_time).clamp(1, sparsest);
            self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1);
            edge.granted = ((self.random >> 33) % (2 * mean_gap - 1)) as i32;
        }
        *edge.left(&mut self.slots) = edge.granted;
        if edge.way == Some(1) && edge.granted > 0 {
            self.promote_if_hotter(row);
        }
    }

    /// The first way is the cheaper one, so it goes to the edge that is clearly taken more often.
    fn promote_if_hotter(&mut self, row: usize) {
        let Edge { function, from, count, .. } = self.edges[row];
        let Slot(ways) = &mut self.slots[slot_of(from as usize)];
        if let Some(&first) = self.edge_rows.get(&(function, from, ways[0].pc))
            && count > 2 * self.edges[first].count
        {
            ways.swap(0, 1);
            (self.edges[row].way, self.edges[first].way) = (Some(0), Some(1));
        }
    }

    /// False if nothing was being timed.
    #[inline(always)]
    pub(crate) fn stop_timer(&mut self, now: Instant) -> bool {
        let Some(timer) = self.timer.take() else { return false };
        let ns = (now - timer.started).as_nanos() as i64 as f64;
        let edge = &mut self.edges[timer.edge];
        let site = &mut self.sites[edge.site];
        site.times.add(ns, 1);
        site.times.timed += 1;
        let amounts = &mut self.ledger.rows[edge.time_row].1;
        amounts.ns += ns;
        amounts.executions += 1;
        amounts.timed += 1;
        // A sudden long time is often the thread's being put aside. It stands only for itself,
        // and the peak has the next few hundred executions all timed, in case it was not.
        if ns < SLOW_NS.max(2.0 * site.peak_ns) || edge.latest_ns.is_none() {
            edge.latest_ns = Some(ns);
        }
        site.peak_ns = ns.max(site.peak_ns * PEAK_DECAY);
        true
    }
}
