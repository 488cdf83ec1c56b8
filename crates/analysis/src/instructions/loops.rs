use std::collections::{BTreeMap, BTreeSet};

use vmscope_model::{Flow, FunctionId, Jump, LoopShape, MetricId, Order, Profile, distinct};

use super::{InstructionRow, StackTimes, add_costs, amounts_by_stack};

#[derive(Clone, Debug)]
pub struct LoopRow {
    pub function: FunctionId,
    pub line: Option<u32>,
    pub start_pc: u32,
    /// Its last instruction.
    pub end_pc: u32,
    pub entries: u64,
    /// How often the body began.
    pub iterations: u64,
    /// How many of its function's loops are around it.
    pub depth: usize,
    /// The innermost of those, as a position in the same list.
    pub parent: Option<usize>,
    /// Instructions executed in it and in the loops inside it, but not in the functions it called.
    pub instructions: u64,
    /// The costs of those instructions.
    pub costs: Vec<(MetricId, f64)>,
    /// Those, and the costs of the functions that it called.
    pub total_costs: Vec<(MetricId, f64)>,
    /// With the functions that it called.
    pub total_ns: Option<f64>,
}

/// `rows` and `jumps` are in the order of function and pc.
pub(super) fn find(
    profile: &Profile,
    rows: &[InstructionRow],
    jumps: &[Jump],
    times: &StackTimes,
) -> Vec<LoopRow> {
    let mut declared: BTreeMap<FunctionId, BTreeSet<LoopShape>> = BTreeMap::new();
    for (function, shape) in profile.executions.iter().flat_map(|execution| &execution.loops) {
        declared.entry(*function).or_default().insert(*shape);
    }
    let mut loops: Vec<LoopRow> = Vec::new();
    for rows in rows.chunk_by(|left, right| left.function == right.function) {
        let id = rows[0].function;
        let function = &profile.functions[id];
        let jumps = jumps[jumps.partition_point(|jump| jump.function < id)..].iter();
        let jumps = jumps.take_while(|jump| jump.function == id);
        let flow = Flow::new(
            function,
            rows.iter().map(|row| (row.pc, row.count, row.branch.is_some())),
            jumps.map(|jump| (jump.from, jump.to, jump.count)),
        );
        let first = loops.len();
        for found in flow.loops(&Vec::from_iter(declared.remove(&id).unwrap_or_default())) {
            let parent = found.parent.map(|parent| first + parent);
            let mut row = LoopRow {
                function: id,
                line: function.instruction(found.head).and_then(|head| head.line),
                start_pc: found.shape.start,
                end_pc: found.shape.end,
                entries: found.entries,
                iterations: found.iterations,
                depth: parent.map_or(0, |parent| loops[parent].depth + 1),
                parent,
                instructions: 0,
                costs: Vec::new(),
                total_costs: Vec::new(),
                total_ns: None,
            };
            let inside = rows[rows.partition_point(|inside| inside.pc < row.start_pc)..].iter();
            for inside in inside.take_while(|inside| inside.pc <= found.shape.end) {
                row.instructions = row.instructions.saturating_add(inside.count);
                add_costs(&mut row.costs, &inside.costs);
                if let Some(ns) = inside.total_ns {
                    *row.total_ns.get_or_insert(0.0) += ns;
                }
            }
            loops.push(row);
        }
    }
    add_callees(profile, times, &mut loops);
    costliest_first(loops)
}

fn add_callees(profile: &Profile, times: &StackTimes, loops: &mut [LoopRow]) {
    let under = amounts_under(profile, times, loops);
    for (row, under) in loops.iter_mut().zip(under) {
        row.total_ns = row.total_ns.map(|own| own.max(under));
        row.total_costs = row.costs.clone();
    }
    let charged = profile.executions.iter().flat_map(|execution| &execution.instructions);
    for metric in distinct(charged.flat_map(|row| &row.costs).map(|&(metric, _)| metric).collect())
    {
        let under = amounts_under(profile, &amounts_by_stack(profile, Some(metric)), loops);
        for (row, under) in loops.iter_mut().zip(under) {
            let own = row.costs.iter().find(|cost| cost.0 == metric).map_or(0.0, |cost| cost.1);
            if under > own {
                add_costs(&mut row.total_costs, &[(metric, under - own)]);
            }
        }
    }
}

/// Stacks tell what is spent under each loop, where their frames have a pc. Under recursion a loop
/// is on a stack many times, and gets the amount once.
fn amounts_under(profile: &Profile, amounts: &StackTimes, loops: &[LoopRow]) -> Vec<f64> {
    let mut under = vec![0.0; loops.len()];
    let mut charged_for = vec![None; loops.len()];
    for (stack, amount) in amounts {
        for frame in profile.frames(Some(*stack)) {
            let Some(pc) = frame.pc else { continue };
            let after =
                loops.partition_point(|row| (row.function, row.start_pc) <= (frame.function, pc));
            let nearest = after.checked_sub(1).filter(|at| loops[*at].function == frame.function);
            for at in std::iter::successors(nearest, |at| loops[*at].parent) {
                if pc <= loops[at].end_pc && charged_for[at].replace(stack) != Some(stack) {
                    under[at] += amount;
                }
            }
        }
    }
    under
}

fn costliest_first(loops: Vec<LoopRow>) -> Vec<LoopRow> {
    let time = |row: &LoopRow| row.total_ns.unwrap_or(0.0);
    let mut sorted: Vec<(usize, LoopRow)> = loops.into_iter().enumerate().collect();
    sorted.order_by(|(_, left), (_, right)| {
        time(right).total_cmp(&time(left)).then(right.iterations.cmp(&left.iterations))
    });
    let mut moved_to = vec![0; sorted.len()];
    sorted.iter().enumerate().for_each(|(new, (old, _))| moved_to[*old] = new);
    let moved = |row: LoopRow| LoopRow { parent: row.parent.map(|old| moved_to[old]), ..row };
    sorted.into_iter().map(|(_, row)| moved(row)).collect()
}
