use vmscope_model::*;

use super::column::*;
use super::names::*;
use crate::stored;

const LEVELS: [Level; 4] = [Level::None, Level::Counts, Level::Timing, Level::Full];

pub fn store(execution: &Execution, names: &mut NameIndex) -> stored::Execution {
    let mut instructions = stored::Instructions::default();
    execution.instructions.iter().for_each(|stats| store_instruction(stats, &mut instructions));
    let mut jumps = stored::Jumps::default();
    for jump in &execution.jumps {
        jumps.function.put(jump.function.0);
        jumps.from.put(jump.from);
        jumps.to.put(jump.to);
        jumps.count.put(jump.count);
    }
    let mut pairs = stored::OpcodePairs::default();
    for (first, second, count) in &execution.pairs {
        pairs.first.put(names.index(*first));
        pairs.second.put(names.index(*second));
        pairs.count.put(*count);
    }
    let mut loops = stored::Loops::default();
    for (function, shape) in &execution.loops {
        loops.function.put(function.0);
        loops.start.put(shape.start);
        loops.end.put(shape.end);
        loops.body.put(shape.body);
    }
    stored::Execution {
        process: execution.process.0,
        level: code_of(&LEVELS, execution.level),
        elapsed_ns: execution.elapsed_ns,
        overhead_ns: execution.overhead_ns,
        clock_floor_ns: execution.clock_floor_ns,
        instructions: Some(instructions),
        jumps: Some(jumps),
        pairs: Some(pairs),
        loops: Some(loops),
    }
}

fn store_instruction(stats: &InstructionStats, columns: &mut stored::Instructions) {
    columns.function.put(stats.function.0);
    columns.pc.put(stats.pc);
    columns.count.put(stats.count);
    columns.timing.put(stats.timing.is_some());
    stats.timing.iter().for_each(|timing| store_timing(timing, &mut columns.timing));
    columns.branch.put(stats.branch.is_some());
    if let Some(branch) = stats.branch {
        columns.branch.put(branch.taken);
        columns.branch.put(branch.not_taken);
    }
    for (column, count) in [(&mut columns.reads, stats.reads), (&mut columns.writes, stats.writes)]
    {
        column.put(count.is_some());
        count.into_iter().for_each(|count| column.put(count));
    }
    columns.costs.put(stats.costs.len() as u64);
    for (metric, amount) in &stats.costs {
        columns.costs.put(metric.0);
        columns.costs.put_amount(*amount);
    }
}

pub fn load(stored: stored::Execution, names: &Names) -> Decoded<Fact> {
    Ok(Fact::Execution(Execution {
        process: ProcessId(stored.process),
        level: from_code(&LEVELS, stored.level, Level::Full),
        elapsed_ns: stored.elapsed_ns,
        overhead_ns: stored.overhead_ns,
        clock_floor_ns: stored.clock_floor_ns,
        instructions: load_instructions(stored.instructions.unwrap_or_default())?,
        jumps: load_jumps(stored.jumps.unwrap_or_default())?,
        loops: load_loops(stored.loops.unwrap_or_default())?,
        pairs: load_pairs(stored.pairs.unwrap_or_default(), names)?,
    }))
}

fn load_instructions(instructions: stored::Instructions) -> Decoded<Vec<InstructionStats>> {
    columns!(instructions => function, pc, count, timing, branch, reads, writes, costs);
    function.rows(|function| {
        Ok(InstructionStats {
            function: FunctionId(function.get()?),
            pc: pc.get()?,
            count: count.get()?,
            timing: timing.flagged(load_timing)?,
            branch: branch
                .flagged(|row| Ok(Branch { taken: row.get()?, not_taken: row.get()? }))?,
            reads: reads.flagged(Column::get)?,
            writes: writes.flagged(Column::get)?,
            costs: (0..costs.raw()?)
                .map(|_| Ok((MetricId(costs.get()?), costs.amount()?)))
                .collect::<Decoded<_>>()?,
        })
    })
}

pub fn store_timing(timing: &Timing, column: &mut Vec<u8>) {
    column.put(timing.timed);
    for time_ns in [timing.total_ns, timing.min_ns, timing.max_ns] {
        column.put_amount(time_ns);
    }
    column.put(timing.buckets.len() as u64);
    for (bucket, count) in &timing.buckets {
        column.put(*bucket);
        column.put(*count);
    }
}

pub fn load_timing(column: &mut Column<'_>) -> Decoded<Timing> {
    Ok(Timing {
        timed: column.get()?,
        total_ns: column.amount()?,
        min_ns: column.amount()?,
        max_ns: column.amount()?,
        buckets: (0..column.raw()?)
            .map(|_| Ok((column.get()?, column.get()?)))
            .collect::<Decoded<_>>()?,
    })
}

fn load_jumps(jumps: stored::Jumps) -> Decoded<Vec<Jump>> {
    columns!(jumps => function, from, to, count);
    function.rows(|function| {
        let function = FunctionId(function.get()?);
        Ok(Jump { function, from: from.get()?, to: to.get()?, count: count.get()? })
    })
}

fn load_pairs(pairs: stored::OpcodePairs, names: &Names) -> Decoded<Vec<(Name, Name, u64)>> {
    columns!(pairs => first, second, count);
    first.rows(|first| Ok((names.get(first.raw()?)?, names.get(second.raw()?)?, count.get()?)))
}

fn load_loops(loops: stored::Loops) -> Decoded<Vec<(FunctionId, LoopShape)>> {
    columns!(loops => function, start, end, body);
    function.rows(|function| {
        let shape = LoopShape { start: start.get()?, end: end.get()?, body: body.get()? };
        Ok((FunctionId(function.get()?), shape))
    })
}
