//! `EDGES` records: how often each instruction followed another.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use vmscope_collect::Definition;
use vmscope_journal::Cursor;
use vmscope_model::*;

use super::Scene;
use crate::code::LuaFunction;
use crate::vocabulary::bytecode::{Opcodes, is_test};

/// What has been counted since the last chunk.
#[derive(Default)]
pub struct Counts {
    functions: BTreeMap<FunctionId, FunctionCounts>,
    pairs: BTreeMap<(Name, Name), u64>,
    reported_at_ns: Option<u64>,
    latest_ns: u64,
}

struct FunctionCounts {
    function: Arc<LuaFunction>,
    /// By pc.
    dispatched: BTreeMap<u32, u64>,
    /// Steps that stayed within one call, by their two ends.
    local: FxHashMap<(u32, u32), u64>,
    /// Returns, by the pc that they came to.
    resumed: FxHashMap<u32, u64>,
}

fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

impl Scene<'_> {
    pub fn edges(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let at_ns = self.read_time(&mut record)?;
        self.thread();
        let vocabulary = self.functions.vocabulary();
        let counts = &mut self.state.counts;
        counts.latest_ns = at_ns;
        while !record.is_empty() {
            let [from, to] = [record.u64()?, record.u64()?].map(|next| {
                let (word, pc) = self.functions.locate(next.wrapping_sub(4))?;
                let function = self.functions.lua(word)?.clone();
                let opcode =
                    vocabulary.bytecode.get(function.prototype.instruction(pc)?.opcode()).name;
                Some((word, function, pc, opcode))
            });
            let (count, Some((word, function, pc, opcode))) = (record.u64()?, to) else { continue };
            let earlier = from
                .as_ref()
                .filter(|(other, ..)| *other == word)
                .map(|(.., pc, opcode)| (*pc, *opcode));
            // The VM starts these again after it has grown the stack, or converted the loop's bounds.
            if earlier == Some((pc, opcode)) && (pc == 0 || opcode == "FORI") {
                continue;
            }
            let own = counts.functions.entry(self.functions.id(word)).or_insert_with(|| {
                let (dispatched, local, resumed) = Default::default();
                FunctionCounts { function, dispatched, local, resumed }
            });
            add(own.dispatched.entry(pc).or_default(), count);
            match earlier.filter(|(_, opcode)| {
                pc != 0 && !opcode.starts_with("RET") && !opcode.starts_with("CALL")
            }) {
                Some((earlier, _)) => add(own.local.entry((earlier, pc)).or_default(), count),
                None => {
                    add(own.resumed.entry(pc).or_default(), count);
                    if let Some((.., previous)) = from {
                        add(counts.pairs.entry((previous, opcode)).or_default(), count);
                    }
                }
            }
        }
        Some(())
    }
}

impl FunctionCounts {
    /// Takes out how often the instruction at `pc` went to each of two places. Where a metamethod,
    /// a finaliser or a hook ran in between, the step that tells comes from that function's return.
    fn outcomes(&mut self, pc: u32, count: u64, places: [u32; 2]) -> [u64; 2] {
        let mut went = places.map(|to| self.local.remove(&(pc, to)).unwrap_or(0));
        for (place, to) in places.into_iter().enumerate() {
            let undecided = count.saturating_sub(went[0]).saturating_sub(went[1]);
            let returned = self.resumed.entry(to).or_default();
            went[place] += undecided.min(*returned);
            *returned = returned.saturating_sub(undecided);
        }
        went
    }

    fn went(&mut self, from: u32, to: u32, count: u64) {
        add(self.local.entry((from, to)).or_default(), count);
    }

    /// Completes the steps, and counts the `JMP` after a test and the `ITERL` after `ITERN`, which
    /// the VM executes as a part of the instruction before them.
    fn derive(&mut self, opcodes: &Opcodes) {
        let function = self.function.clone();
        // Backwards, so that an instruction's own steps are settled before derived ones join them.
        for (pc, count) in self.dispatched.clone().into_iter().rev() {
            let code = [pc, pc + 1].map(|pc| function.prototype.instruction(pc));
            let [Some(own), Some(next)] = code else { continue };
            let name = opcodes.get(own.opcode()).name;
            match name.as_str() {
                _ if is_test(name) => {
                    let [skipped, taken] = self.outcomes(pc, count, [pc + 2, next.target(pc + 1)]);
                    self.went(pc, pc + 2, skipped);
                    self.went(pc, pc + 1, taken);
                    self.went(pc + 1, next.target(pc + 1), taken);
                    add(self.dispatched.entry(pc + 1).or_default(), taken);
                }
                "ITERN" | "ITERC" => {
                    let apart = self.dispatched.get(&(pc + 1)).copied().unwrap_or(0);
                    let merged = count.saturating_sub(apart);
                    let places = [pc + 2, next.target(pc + 1)];
                    for (to, count) in places.into_iter().zip(self.outcomes(pc, merged, places)) {
                        self.went(pc, pc + 1, count);
                        self.went(pc + 1, to, count);
                        add(self.dispatched.entry(pc + 1).or_default(), count);
                    }
                }
                "FORI" | "FORL" | "ITERL" | "JMP" | "UCLO" | "ISNEXT" => {
                    let onward = if name.starts_with("FOR") || name == "ITERL" {
                        pc + 1
                    } else {
                        own.target(pc)
                    };
                    let places = [onward, own.target(pc)];
                    for (to, count) in places.into_iter().zip(self.outcomes(pc, count, places)) {
                        self.went(pc, to, count);
                    }
                }
                _ => {}
            }
        }
        self.dispatched.retain(|_, count| *count > 0);
        self.local.retain(|_, count| *count > 0);
    }

    fn describe(&self, id: FunctionId, opcodes: &Opcodes, execution: &mut Execution) {
        let code = &self.function.prototype;
        let steps = |from, to| self.local.get(&(from, to)).copied().unwrap_or(0);
        for (&pc, &count) in &self.dispatched {
            let Some(instruction) = code.instruction(pc) else { continue };
            let (name, target) = (opcodes.get(instruction.opcode()).name, instruction.target(pc));
            let jumps_to = match name.as_str() {
                _ if is_test(name) => Some(pc + 2),
                "FORI" | "FORL" | "ITERL" | "JMP" | "UCLO" | "ISNEXT" => {
                    Some(target).filter(|to| *to != pc + 1)
                }
                _ => None,
            };
            let jumped = jumps_to.map_or(0, |to| steps(pc, to)).min(count);
            execution.jumps.extend(jumps_to.filter(|_| jumped > 0).map(|to| Jump {
                function: id,
                from: pc,
                to,
                count: jumped,
            }));
            let branch = match name.as_str() {
                // A test is taken when its `JMP` is.
                _ if is_test(name) => Some(Branch { taken: count - jumped, not_taken: jumped }),
                "FORI" | "FORL" | "ITERL" => {
                    Some(Branch { taken: jumped, not_taken: count - jumped })
                }
                _ => None,
            };
            let accesses = |word: &str| Some(if name.get(1..4) == Some(word) { count } else { 0 });
            let (reads, writes) = (accesses("GET"), accesses("SET"));
            execution.instructions.push(InstructionStats {
                function: id,
                pc,
                count,
                timing: None,
                branch,
                reads,
                writes,
                costs: Vec::new(),
            });
        }
        let shapes = (0..code.code.len() as u32).filter_map(|pc| self.loop_at(pc, opcodes));
        let reached = |shape: &LoopShape| {
            [shape.start, shape.body].iter().any(|pc| self.dispatched.contains_key(pc))
        };
        execution.loops.extend(shapes.filter(reached).map(|shape| (id, shape)));
    }

    /// The loop that an instruction closes, or, for `while` and `repeat`, marks.
    fn loop_at(&self, pc: u32, opcodes: &Opcodes) -> Option<LoopShape> {
        let code = &self.function.prototype;
        let instruction = code.instruction(pc)?;
        let target = instruction.target(pc);
        match opcodes.get(instruction.opcode()).name.as_str() {
            "FORL" | "ITERL" => {
                Some(LoopShape { start: target.saturating_sub(1), end: pc, body: target })
            }
            "LOOP" if target > pc + 1 => {
                let back = code.instruction(target - 1)?;
                let jumps = opcodes.get(back.opcode()).operands[2] == b'j';
                let start = if jumps { pc.min(back.target(target - 1)) } else { pc };
                Some(LoopShape { start, end: target - 1, body: pc })
            }
            _ => None,
        }
    }
}

impl Counts {
    pub fn begin(&mut self, at_ns: u64) {
        self.reported_at_ns.get_or_insert(at_ns);
    }

    pub fn report(
        &mut self,
        process: ProcessId,
        thread: ThreadId,
        opcodes: &Opcodes,
        out: &mut Builder,
    ) {
        if self.functions.is_empty() {
            return;
        }
        let (instructions, jumps, loops, pairs) = Default::default();
        let elapsed_ns =
            self.latest_ns.saturating_sub(self.reported_at_ns.replace(self.latest_ns).unwrap_or(0));
        let mut execution = Execution {
            process,
            level: Level::Full,
            elapsed_ns,
            overhead_ns: None,
            clock_floor_ns: None,
            instructions,
            jumps,
            loops,
            pairs,
        };
        for (id, mut counts) in std::mem::take(&mut self.functions) {
            counts.derive(opcodes);
            counts.describe(id, opcodes, &mut execution);
            let name =
                |pc| Some(opcodes.get(counts.function.prototype.instruction(pc)?.opcode()).name);
            for (pair, count) in counts
                .local
                .iter()
                .filter_map(|((from, to), count)| Some((name(*from).zip(name(*to))?, *count)))
            {
                add(self.pairs.entry(pair).or_default(), count);
            }
            // The callers are not known, only how often the function's header ran.
            if let Some(calls) = counts.dispatched.get(&0) {
                let stack = Some(out.stack(None, Frame::of(id)));
                let (context, metric) = (
                    Context {
                        thread,
                        stack,
                        state: State::Interpreted,
                        site: None,
                        activity: None,
                        span: None,
                        size: None,
                    },
                    out.metric(Metric::calls()),
                );
                out.sample(Sample {
                    at_ns: self.latest_ns,
                    context,
                    metric,
                    count: 0,
                    amount: *calls as f64,
                });
            }
        }
        execution.pairs = std::mem::take(&mut self.pairs)
            .into_iter()
            .map(|((first, second), count)| (first, second, count))
            .collect();
        out.push(Fact::Execution(execution));
    }

    pub fn held(&self) -> impl Iterator<Item = Definition> {
        self.functions.keys().copied().map(Definition::from)
    }
}
