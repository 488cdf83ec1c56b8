//! Profiles whose every number is known.

use vmscope_model::*;

pub const MS: u64 = 1_000_000;

/// Describes a run that was sampled once a millisecond.
pub struct Sketch {
    pub out: Builder,
    pub thread: ThreadId,
    pub at_ms: u64,
    pub site: Option<TraceId>,
    time: MetricId,
    sources: Vec<(String, SourceId)>,
}

impl Sketch {
    pub fn new(pid: u32) -> Self {
        let command = vec!["vm".to_owned(), "app.lua".to_owned()];
        let started_unix_ns = u64::from(pid) * 1000 * MS;
        let mut out = Builder::new(Run { command, started_unix_ns, ..Run::default() });
        let time = out.metric(Metric::time(Method::Sampled));
        let thread = thread_of_new_process(&mut out, pid);
        Self { out, thread, at_ms: 0, site: None, time, sources: Vec::new() }
    }

    /// Its instruction `pc` is on line `line + pc`. `body` tells its bytecode from others'.
    pub fn function(&mut self, name: &str, file: &str, line: u32, body: &str) -> FunctionId {
        if self.sources.iter().all(|(known, _)| known != file) {
            let source = self.out.source(Source { name: file.into(), text: None });
            self.sources.push((file.into(), source));
        }
        let code = ["LOAD", "ADD", "MUL"].into_iter().zip(0..).map(|(opcode, pc)| Instruction {
            pc,
            opcode: opcode.into(),
            operands: body.into(),
            comment: format!("{file}:{line}"),
            line: Some(line + pc),
            target: None,
        });
        self.out.function(Function {
            source: self.sources.iter().find(|(known, _)| known == file).map(|(_, id)| *id),
            lines: Some(Lines { first: line, last: line + 2 }),
            code: code.collect(),
            ..Function::named(name, FunctionKind::Script)
        })
    }

    /// Each function stands at its instruction 1.
    pub fn spend(&mut self, ms: u64, state: State, functions: &[FunctionId]) {
        let frames = functions.iter().map(|function| Frame { pc: Some(1), ..Frame::of(*function) });
        self.spend_in(ms, state, frames);
    }

    pub fn spend_in(&mut self, ms: u64, state: State, frames: impl IntoIterator<Item = Frame>) {
        let stack = frames.into_iter().fold(None, |caller, it| Some(self.out.stack(caller, it)));
        let site = self.site.map(|trace| TraceSite { trace, snapshot: None, offset: None });
        let context = Context {
            thread: self.thread,
            stack,
            state,
            site,
            activity: None,
            span: None,
            size: None,
        };
        let (at_ns, amount) = (self.at_ms * MS, (ms * MS) as f64);
        self.out.sample(Sample { at_ns, context, metric: self.time, count: ms, amount });
    }

    pub fn trace(&mut self, function: FunctionId, origin: Origin, link: Link) -> TraceId {
        let number = self.out.next_trace().0 + 1;
        self.out.trace(Trace {
            thread: self.thread,
            number,
            at_ns: self.at_ms * MS,
            origin,
            start: Place { function, pc: Some(1) },
            link,
            ir_count: 0,
            machine_bytes: 0,
            exits: Vec::new(),
            body: None,
        })
    }

    pub fn abort(&mut self, function: FunctionId, reason: &str, attempts: usize) -> AbortId {
        self.out.abort(Abort {
            thread: self.thread,
            code: "NYIBC".into(),
            reason: reason.into(),
            subject: None,
            origin: Origin::Root,
            start: Place { function, pc: Some(0) },
            place: Place { function, pc: Some(2) },
            attempts: vec![Attempt { at_ns: self.at_ms * MS, number: 1 }; attempts],
            steps: Vec::new(),
        })
    }
}

fn thread_of_new_process(out: &mut Builder, pid: u32) -> ThreadId {
    let process = out.process(Process {
        host: "host".into(),
        pid: Some(pid),
        runtime: "vm".into(),
        version: "1.0".into(),
        command: vec!["vm".into()],
        settings: Vec::new(),
        ended: None,
    });
    out.thread(Thread::named(process, "main"))
}

pub fn link(kind: &str, trace: Option<TraceId>, callee: Option<FunctionId>) -> Link {
    Link { kind: kind.into(), trace, callee }
}

/// One second of time, in two processes: `pid` at 0 s, and `pid + 1` at 1 s.
///
/// | ms | stack | state |
/// | --- | --- | --- |
/// | 400 | main, sum (lines 11-12) | compiled |
/// | 300 | main, walk, walk, walk | interpreted |
/// | 150 | main, walk, encode, gsub | native |
/// | 100 | main, encode, in the second process | gc |
/// | 50 | none, in the second process | unknown |
pub fn application(pid: u32) -> Profile {
    let mut run = Sketch::new(pid);
    let main = run.function("main", "app.lua", 1, "a");
    let sum = run.function("sum", "app.lua", 10, "b");
    let walk = run.function("walk", "lib/tree.lua", 20, "c");
    let encode = run.function("json.encode", "lib/json.lua", 30, "d");
    let gsub = run.out.function(Function::named("string.gsub", FunctionKind::Builtin));

    let root = run.trace(sum, Origin::Root, link("loop", Some(TraceId(0)), None));
    let side =
        run.trace(sum, Origin::Side { parent: root, exit: 3 }, link("root", Some(root), None));
    run.trace(encode, Origin::Root, link("stitch", None, Some(gsub)));
    run.out.push(Fact::Exit(root, Exit { number: 3, count: 10, exact: false, to: Some(side) }));
    run.abort(walk, "NYI: bytecode FNEW", 4);
    let abort = run.abort(walk, "NYI: bytecode FNEW", 7);
    let place = Place { function: walk, pc: Some(0) };
    run.out.push(Fact::Blacklisting(Blacklisting { at_ns: 0, place, abort }));

    run.site = Some(root);
    let range = Frame { lines: Some(Lines { first: 11, last: 12 }), ..Frame::of(sum) };
    run.spend_in(400, State::Compiled, [Frame::of(main), range]);
    run.site = None;
    run.spend(300, State::Interpreted, &[main, walk, walk, walk]);
    let callers = [main, walk, encode].map(|function| Frame { pc: Some(1), ..Frame::of(function) });
    run.spend_in(150, State::Native, callers.into_iter().chain([Frame::of(gsub)]));

    (run.thread, run.at_ms) = (thread_of_new_process(&mut run.out, pid + 1), 1000);
    run.spend(100, State::Gc, &[main, encode]);
    run.spend(50, State::Unknown, &[]);
    let (code, reason) = ("maxtrace".into(), "too many traces".into());
    let flush = Flush {
        thread: run.thread,
        at_ns: 1000 * MS,
        code,
        reason,
        traces: 9,
        machine_bytes: 2048,
    };
    run.out.push(Fact::Flush(flush));

    let metric = run.out.metric(Metric::allocated(Method::Sampled));
    let stack = Some(run.out.stack(None, callers[2]));
    let context = Context::new(run.thread, stack, State::Gc);
    run.out.sample(Sample { at_ns: 1000 * MS, context, metric, count: 2, amount: 4096.0 });
    run.out.finish()
}

/// Exact counts of `ADD`, which costs 3 gas, and `MUL`, which costs 5.
pub fn contract(adds: u64, multiplies: u64, ms: u64) -> Profile {
    let mut run = Sketch::new(1);
    let function = run.function("transfer", "token.sol", 1, "");
    let gas =
        run.out.metric(Metric { name: "gas".into(), unit: "gas".into(), method: Method::Counted });
    run.spend(ms, State::Interpreted, &[function]);
    let stats = [(1, adds, 3), (2, multiplies, 5)].map(|(pc, count, price)| InstructionStats {
        function,
        pc,
        count,
        timing: None,
        branch: None,
        reads: None,
        writes: None,
        costs: vec![(gas, (count * price) as f64)],
    });
    run.out.push(Fact::Execution(Execution {
        process: ProcessId(0),
        level: Level::Counts,
        elapsed_ns: ms * MS,
        overhead_ns: None,
        clock_floor_ns: None,
        instructions: stats.into(),
        jumps: Vec::new(),
        loops: Vec::new(),
        pairs: Vec::new(),
    }));
    run.out.finish()
}

pub fn finding(rule: &'static str, share: f64, function: Option<FunctionId>) -> Finding {
    Finding {
        rule,
        title: format!("Title of {rule}"),
        evidence: vec!["It was seen.".into()],
        advice: "Change it.".into(),
        share,
        place: function.map(|function| SourcePlace { function, line: None }),
        related: Vec::new(),
        traces: Vec::new(),
        settings: Vec::new(),
    }
}
