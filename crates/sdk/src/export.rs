//! Turns a profiler's totals into a profile.

use std::collections::BTreeMap;
use std::time::Instant;
use std::{env, fs, process};

use vmscope_model::{self as model, Order, *};

use crate::book::Book;
use crate::tree::{Amounts, CUT, DEEPEST_STACK, MOST_STACKS};

pub(crate) const INSTRUCTIONS_METRIC: &str = "instructions";

pub(crate) fn shows_anything(profile: &Profile) -> bool {
    !profile.samples.is_empty() || !profile.warnings.is_empty()
}

pub(crate) fn profile(
    book: &Book,
    level: crate::Level,
    started: Instant,
    unflushed: usize,
) -> Profile {
    let command: Vec<String> = env::args_os().map(|word| word.to_string_lossy().into()).collect();
    let mut out = Builder::new(Run {
        command: command.clone(),
        started_unix_ns: book.started_unix_ns,
        mode: Mode::Exact,
        clock: Clock::Wall,
        ..Run::default()
    });
    let duration_ns = started.elapsed().as_nanos() as u64;
    out.push(Fact::Progress { duration_ns, resolution_ns: 0 });
    book.warnings.iter().for_each(|(code, message)| out.warn(code, message));
    if unflushed > 0 {
        let message = "The VM was still running when this was saved: what a thread had executed \
                       since its recorder was last flushed is missing.";
        out.warn("recorder-not-flushed", message);
    }
    let level = level.stored();
    let process = out.process(Process {
        host: host_name(),
        pid: Some(process::id()),
        runtime: Name::new(&book.vm),
        version: book.version.clone(),
        command,
        settings: vec![("level".into(), level.name().into())],
        ended: None,
    });
    let (functions, sources, costs) = Default::default();
    let mut export = Export { book, level, process, out, functions, sources, costs };
    export.samples();
    export.execution();
    export.out.finish()
}

fn host_name() -> String {
    let name = fs::read_to_string("/proc/sys/kernel/hostname").ok();
    let named = || ["HOSTNAME", "COMPUTERNAME"].into_iter().find_map(|key| env::var(key).ok());
    name.or_else(named).unwrap_or_default().trim().into()
}

struct Export<'a> {
    book: &'a Book,
    level: model::Level,
    process: ProcessId,
    out: Builder,
    /// Only functions that were entered are stored.
    functions: BTreeMap<u32, FunctionId>,
    sources: BTreeMap<&'a str, SourceId>,
    costs: Vec<MetricId>,
}

impl Export<'_> {
    fn function(&mut self, id: u32) -> FunctionId {
        if let Some(known) = self.functions.get(&id) {
            return *known;
        }
        let function = if id == CUT { self.cut_marker() } else { self.describe(id) };
        *self.functions.entry(id).or_insert(self.out.function(function))
    }

    fn cut_marker(&mut self) -> Function {
        let message = format!(
            "Calls deeper than {DEEPEST_STACK} frames, or past a thread's first {MOST_STACKS} \
             distinct stacks, are shown under [callers cut]. Their counts are complete."
        );
        self.out.warn("stacks-cut", message);
        Function::named("[callers cut]", FunctionKind::Marker)
    }

    fn describe(&mut self, id: u32) -> Function {
        let book = self.book;
        let function = &book.functions[id as usize];
        let seen = (book.totals.sites.range((id, 0)..=(id, u32::MAX)))
            .filter(|((_, pc), _)| function.position(*pc).is_none())
            .map(|((_, pc), site)| crate::Instruction::new(*pc, site.opcode));
        let mut code: Vec<Instruction> = (function.listing.iter().cloned().chain(seen))
            .map(|listed| Instruction {
                pc: listed.pc,
                opcode: Name::new(&book.opcodes[&listed.opcode].name),
                operands: listed.operands,
                comment: String::new(),
                line: listed.line,
                target: listed.target,
            })
            .collect();
        code.order_by_key(|instruction| instruction.pc);
        let lines = || code.iter().filter_map(|instruction| instruction.line);
        let first = function.line.or(lines().min());
        let source = function.file.as_deref().map(|file| {
            let source = || Source { name: file.into(), text: book.sources.get(file).cloned() };
            *self.sources.entry(file).or_insert_with(|| self.out.source(source()))
        });
        Function {
            name: function.name.clone(),
            kind: if function.is_builtin { FunctionKind::Builtin } else { FunctionKind::Script },
            source,
            lines: first.map(|first| Lines { first, last: lines().fold(first, u32::max) }),
            code,
            ..Function::default()
        }
    }

    fn stack(&mut self, caller: Option<StackId>, function: u32, pc: Option<u32>) -> StackId {
        let described = self.book.functions.get(function as usize);
        let line = described.and_then(|it| it.listing[it.position(pc?)?].line);
        let frame = Frame { function: self.function(function), pc, lines: line.map(Lines::single) };
        self.out.stack(caller, frame)
    }

    fn samples(&mut self) {
        let book = self.book;
        // Below level full, only some executions show under which stack an instruction ran.
        let is_full = self.level == model::Level::Full;
        let method = if is_full { Method::Counted } else { Method::Estimated };
        let time =
            (self.level >= model::Level::Timing).then(|| self.out.metric(Metric::time(method)));
        let metric = |name: &str, unit: &str, method| Metric {
            name: name.into(),
            unit: unit.into(),
            method,
        };
        let instructions = self.out.metric(metric(INSTRUCTIONS_METRIC, "count", method));
        let calls = self.out.metric(Metric::calls());
        let costs = book.costs.iter().map(|(name, unit)| metric(name, unit, Method::Counted));
        self.costs = costs.map(|cost| self.out.metric(cost)).collect();

        let nodes = &book.totals.tree.nodes;
        let mut callers: Vec<Option<StackId>> = Vec::with_capacity(nodes.len());
        for node in nodes {
            let caller = node.caller.map(|caller| caller as usize);
            callers.push(caller.map(|at| self.stack(callers[at], nodes[at].function, node.site)));
        }
        for (name, places) in &book.totals.threads {
            let thread = self.out.thread(Thread::named(self.process, name));
            for (place, amounts) in places {
                let function = nodes[place.node as usize].function;
                let stack = Some(self.stack(callers[place.node as usize], function, place.pc));
                let is_builtin = book.functions[function as usize].is_builtin;
                let state = if is_builtin { State::Native } else { State::Interpreted };
                let context = Context::new(thread, stack, state);
                let timed = if is_full { 0 } else { amounts.timed };
                let counted = [(instructions, amounts.instructions), (calls, amounts.calls)]
                    .into_iter()
                    .chain(self.costs.iter().copied().zip(amounts.costs.iter().copied()))
                    .map(|(metric, amount)| (metric, 0, amount as f64));
                let all = counted.chain(time.map(|time| (time, timed, amounts.ns.round())));
                for (metric, count, amount) in all.filter(|(.., amount)| *amount > 0.0) {
                    self.out.sample(Sample { at_ns: 0, context, metric, count, amount });
                }
            }
        }
    }

    /// The instruction's opcode, and the pc of the one that follows it in the code.
    fn opcode_and_next(&self, function: u32, pc: u32) -> Option<(&crate::Opcode, u32)> {
        let function_of = &self.book.functions[function as usize];
        let listed = function_of.position(pc).map(|position| &function_of.listing[position..]);
        let number = match listed {
            Some(rest) => rest[0].opcode,
            None => self.book.totals.sites.get(&(function, pc))?.opcode,
        };
        let opcode = &self.book.opcodes[&number];
        let next = listed.and_then(|rest| rest.get(1)).map(|next| next.pc);
        Some((opcode, next.unwrap_or(pc.saturating_add(opcode.size))))
    }

    fn execution(&mut self) {
        let (book, totals) = (self.book, &self.book.totals);
        let (mut jumps, mut taken, mut pairs) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for (&(id, from, to), &count) in &totals.edges {
            let function = self.function(id);
            let ends = self.opcode_and_next(id, from).zip(self.opcode_and_next(id, to));
            let Some(((first, next), (second, _))) = ends else { continue };
            *pairs.entry((Name::new(&first.name), Name::new(&second.name))).or_insert(0) += count;
            if to != next {
                jumps.push(Jump { function, from, to, count });
                *taken.entry((id, from)).or_insert(0) += count;
            }
        }
        let mut charged: BTreeMap<(u32, u32), Amounts> = BTreeMap::new();
        for (place, amounts) in totals.threads.values().flatten() {
            if let (Some(pc), false) = (place.pc, amounts.costs.is_empty()) {
                let function = totals.tree.nodes[place.node as usize].function;
                charged.entry((function, pc)).or_default().add(amounts);
            }
        }
        let knows_memory = book.opcodes.values().any(|it| it.reads > 0 || it.writes > 0)
            || totals.sites.values().any(|site| site.reads > 0 || site.writes > 0);

        let mut instructions = Vec::with_capacity(totals.sites.len());
        for (&(id, pc), site) in &totals.sites {
            let function = self.function(id);
            let Some((opcode, _)) = self.opcode_and_next(id, pc) else { continue };
            let taken = taken.get(&(id, pc)).copied().unwrap_or(0);
            let accesses = |each: u32, extra: u64| {
                knows_memory.then(|| site.count.saturating_mul(each.into()).saturating_add(extra))
            };
            let costs = charged.get(&(id, pc)).into_iter().flat_map(|amounts| &amounts.costs);
            instructions.push(InstructionStats {
                function,
                pc,
                count: site.count,
                timing: (site.timing.timed > 0).then(|| site.timing.clone()),
                branch: (opcode.is_branch)
                    .then(|| Branch { taken, not_taken: site.count.saturating_sub(taken) }),
                reads: accesses(opcode.reads, site.reads),
                writes: accesses(opcode.writes, site.writes),
                costs: self.costs.iter().copied().zip(costs.map(|cost| *cost as f64)).collect(),
            });
        }
        let loops =
            self.functions.iter().filter(|(id, _)| **id != CUT).flat_map(|(id, function)| {
                book.functions[*id as usize].loops.iter().map(|shape| (*function, *shape))
            });
        let execution = Execution {
            process: self.process,
            level: self.level,
            elapsed_ns: totals.elapsed_ns as u64,
            overhead_ns: Some(totals.overhead_ns as u64),
            clock_floor_ns: (totals.timed_executions > 0)
                .then(|| totals.floors_ns / totals.timed_executions as f64),
            instructions,
            jumps,
            loops: loops.collect(),
            pairs: pairs
                .into_iter()
                .map(|((first, second), count)| (first, second, count))
                .collect(),
        };
        self.out.push(Fact::Execution(execution));
    }
}
