//! Valid profiles with every kind of fact, extreme numbers and awkward text, from a seed.

use fastrand::Rng;
use vmscope_model::*;

/// `VMSCOPE_TEST_SEEDS` asks for more than usual, which makes the properties a fuzzer.
pub fn seeds(usual: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("VMSCOPE_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap());
    // A failing test shows its output, and so the seed.
    (0..count).inspect(|seed| println!("seed {seed}"))
}

const TEXTS: &[&str] = &[
    "",
    "f",
    "g",
    "lib/a.lua",
    "lib/b.lua",
    "日本語/é.lua",
    "\x1b[2J\x07",
    "a\nb\r\nc\td",
    "\u{9b}1m\u{202e}",
    "\"<b>'\\",
    "time",
];
const WORDS: &[&str] = &["ADD", "num", "rax", "loop", "", "\x1b]0;x\x07"];

/// Rows have the ids from 0 up, so a count stands for those that are defined.
struct Maker {
    rng: Rng,
    functions: u32,
    threads: u32,
    traces: u32,
}

pub fn profile(seed: u64) -> Profile {
    let mut make = Maker { rng: Rng::with_seed(seed), functions: 0, threads: 0, traces: 0 };
    let mut out = Builder::new(make.run());
    out.warn("odd", make.text());
    out.push(Fact::LostSamples(make.big()));
    let gas = Metric { name: "gas".into(), unit: make.text(), method: Method::Estimated };
    let [time, waited, quick] =
        [Metric::time, Metric::waited, Metric::quick].map(|it| it(Method::Sampled));
    let metrics = [time, Metric::calls(), gas, waited, quick].map(|it| out.metric(it));
    for _ in 0..make.rng.u32(1..4) {
        let process = out.process(make.process());
        out.push(Fact::Setting { process, key: make.text(), value: make.text() });
        make.list(1, |make| out.push(Fact::Ended(process, make.ending())));
        let [kind, label, application] = [(); 3].map(|()| make.maybe(Maker::text));
        let thread = Thread { process, name: make.text(), kind, label, application };
        make.threads = out.thread(thread).0 + 1;
    }
    let sources = make
        .list(3, |make| out.source(Source { name: make.text(), text: make.maybe(Maker::text) }));
    for _ in 0..make.rng.u32(1..8) {
        let source = make.rng.choice(&sources).copied().filter(|_| make.rng.u8(..4) > 0);
        let id = out.function(Function { source, ..make.definition() });
        make.functions = id.0 + 1;
        out.push(if make.rng.bool() {
            Fact::Rename(id, make.text())
        } else {
            Fact::Mark(id, make.word())
        });
    }
    let mut stacks = vec![None];
    for _ in 0..make.rng.u32(..30) {
        let (caller, Place { function, pc }) = (make.pick(&stacks), make.place());
        stacks
            .push(Some(out.stack(caller, Frame { function, pc, lines: make.maybe(Maker::lines) })));
    }
    make.jit(&mut out);
    for _ in 0..make.rng.u32(..60) {
        out.sample(make.sample(&stacks, &metrics));
    }
    make.spans(&mut out, &stacks, &metrics);
    make.levels(&mut out, &stacks);
    make.list(2, |make| out.push(Fact::Execution(make.execution(metrics[2]))));
    out.finish()
}

impl Maker {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.rng.u8(..3) > 0).then(|| make(self))
    }

    fn list<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(..=most)).map(|_| make(self)).collect()
    }

    fn text(&mut self) -> String {
        self.pick(TEXTS).into()
    }

    fn word(&mut self) -> Name {
        self.pick(WORDS).into()
    }

    fn big(&mut self) -> u64 {
        let any = self.rng.u64(..);
        self.pick(&[0, 1, 2, 3, 128, 1000, any, u64::MAX])
    }

    fn number(&mut self) -> u32 {
        self.big() as u32
    }

    fn short(&mut self) -> u16 {
        self.big() as u16
    }

    /// Sums of these are exact, in whatever order.
    fn amount(&mut self) -> f64 {
        self.pick(&[0.0, 0.25, 1.0, 1e6, 1e12])
    }

    fn lines(&mut self) -> Lines {
        let [a, b] = [self.number(), self.number()];
        Lines { first: a.min(b), last: a.max(b) }
    }

    fn thread(&mut self) -> ThreadId {
        ThreadId(self.rng.u32(..self.threads))
    }

    fn function(&mut self) -> FunctionId {
        FunctionId(self.rng.u32(..self.functions))
    }

    fn place(&mut self) -> Place {
        Place { function: self.function(), pc: self.maybe(Self::number) }
    }

    fn earlier_trace(&mut self) -> Option<TraceId> {
        self.rng.u32(..=self.traces).checked_sub(1).map(TraceId)
    }

    fn moment(&mut self) -> u64 {
        let usual = self.rng.u64(..2_000_000_000);
        if self.rng.u8(..10) == 0 { self.big() } else { usual }
    }

    fn span_name(&mut self) -> Name {
        SpanPath::name(self.pick(TEXTS))
    }

    fn sample(&mut self, stacks: &[Option<StackId>], metrics: &[MetricId]) -> Sample {
        let site = self.earlier_trace().map(|trace| TraceSite {
            trace,
            snapshot: self.maybe(Self::short),
            offset: self.maybe(Self::number),
        });
        let (thread, stack, state) = (self.thread(), self.pick(stacks), self.pick(&State::ALL));
        let activity =
            self.maybe(|make| make.pick(&["f", "g", "\x1b[2J\x07", Context::IDLE]).into());
        let names = self.list(2, Self::span_name).into_iter();
        let span = names.fold(None, |outer, name| Some(SpanPath::within(outer, name)));
        let context = Context { thread, stack, state, site, activity, span, size: None };
        let (at_ns, metric) = (self.rng.u64(..2_000_000_000), self.pick(metrics));
        Sample { at_ns, context, metric, count: self.big(), amount: self.amount() }
    }

    fn timing(&mut self) -> Timing {
        Timing {
            timed: self.big(),
            total_ns: self.amount(),
            min_ns: self.amount(),
            max_ns: self.amount(),
            buckets: self.list(3, |make| (make.short(), make.big())).into_iter().collect(),
        }
    }

    /// Each process has one thread, under the same number.
    fn spans(&mut self, out: &mut Builder, stacks: &[Option<StackId>], metrics: &[MetricId]) {
        for _ in 0..self.rng.u32(..12) {
            let (thread, name, at_ns) = (self.thread(), self.span_name(), self.moment());
            let (process, timing) = (ProcessId(thread.0), self.timing());
            out.push(Fact::SpanTally(SpanTally { at_ns, process, name, timing }));
            let samples = self.list(4, |make| make.sample(stacks, metrics));
            out.push(Fact::KeptSpan(KeptSpan {
                name,
                thread,
                at_ns,
                total_ns: self.big(),
                samples,
            }));
        }
    }

    fn levels(&mut self, out: &mut Builder, stacks: &[Option<StackId>]) {
        for _ in 0..self.rng.u32(..8) {
            let (owner, at_ns) = (self.thread(), self.moment());
            let (process, thread) = (ProcessId(owner.0), self.maybe(|_| owner));
            let name = self.pick(&[Gauge::HEAP, Gauge::MAILBOX, "\x1b"]).into();
            out.push(Fact::Gauge(Gauge { at_ns, process, thread, name, value: self.big() }));
            let metric =
                out.metric(if self.rng.bool() { Metric::live() } else { Metric::retained() });
            let samples = self.list(6, |make| make.sample(stacks, &[metric]));
            out.push(Fact::Inventory(Inventory { at_ns, process, metric, samples }));
        }
    }

    fn run(&mut self) -> Run {
        Run {
            command: self.list(2, Self::text),
            started_unix_ns: self.big(),
            mode: self.pick(&[Mode::Sample, Mode::Exact]),
            clock: self.pick(&[Clock::Cpu, Clock::Wall]),
            rate_hz: self.maybe(Self::number),
            labels: self.list(2, |make| (make.text(), make.text())),
        }
    }

    fn process(&mut self) -> Process {
        Process {
            host: self.text(),
            pid: self.maybe(Self::number),
            runtime: self.pick(&["luajit", "beam", "\x1b"]).into(),
            version: self.text(),
            command: self.list(2, Self::text),
            settings: Vec::new(),
            ended: None,
        }
    }

    fn ending(&mut self) -> Ending {
        let [status, signal] = [(); 2].map(|()| self.maybe(|make| make.big() as u8));
        Ending { status, signal }
    }

    fn definition(&mut self) -> Function {
        use FunctionKind::*;
        let mut code = self.list(5, |make| Instruction {
            pc: make.number(),
            opcode: make.word(),
            operands: make.text(),
            comment: make.text(),
            line: make.maybe(Self::number),
            target: make.maybe(Self::number),
        });
        code.sort_by_key(|instruction| instruction.pc);
        let (label, lines) = (self.maybe(Self::text), self.maybe(Self::lines));
        let named = Function::named(self.text(), self.pick(&[Script, Builtin, Native, Marker]));
        let [vm_name, module, application, library] = [(); 4].map(|()| self.maybe(Self::text));
        Function { label, lines, code, vm_name, module, application, library, ..named }
    }

    fn origin(&mut self) -> Origin {
        match (self.earlier_trace(), self.maybe(Self::short)) {
            (Some(parent), Some(exit)) => Origin::Side { parent, exit },
            (Some(parent), None) => Origin::Stitch { parent },
            (None, _) => Origin::Root,
        }
    }

    fn steps(&mut self) -> Vec<Step> {
        self.list(4, |make| Step {
            place: make.place(),
            depth: make.short(),
            patch: make.maybe(|make| (make.word(), [make.short(), make.short()])),
        })
    }

    fn jit(&mut self, out: &mut Builder) {
        for _ in 0..self.rng.u32(..6) {
            let origin = self.origin();
            self.traces += 1;
            let link = Link {
                kind: self.word(),
                trace: self.earlier_trace(),
                callee: self.maybe(Self::function),
            };
            let id = out.trace(Trace {
                thread: self.thread(),
                number: self.number(),
                at_ns: self.big(),
                origin,
                start: self.place(),
                link,
                ir_count: self.number(),
                machine_bytes: self.number(),
                exits: Vec::new(),
                body: self.maybe(Self::body).map(Box::new),
            });
            if let Origin::Side { parent, exit: number } = origin {
                let (count, exact) = (self.big(), self.rng.bool());
                out.push(Fact::Exit(parent, Exit { number, count, exact, to: Some(id) }));
            }
        }
        for _ in 0..self.rng.u32(..4) {
            let abort = out.abort(Abort {
                thread: self.thread(),
                code: self.word(),
                reason: self.text(),
                subject: self.maybe(Self::text),
                origin: self.origin(),
                start: self.place(),
                place: self.place(),
                attempts: self.list(3, |make| Attempt { at_ns: make.big(), number: make.number() }),
                steps: self.steps(),
            });
            out.push(Fact::Blacklisting(Blacklisting {
                at_ns: self.big(),
                place: self.place(),
                abort,
            }));
            out.push(Fact::Flush(Flush {
                thread: self.thread(),
                at_ns: self.big(),
                code: self.word(),
                reason: self.text(),
                traces: self.number(),
                machine_bytes: self.big(),
            }));
        }
    }

    fn body(&mut self) -> TraceBody {
        let constants = vec![
            Constant::Integer(self.big() as i64),
            Constant::Integer64(self.big() as i64),
            Constant::Number(self.pick(&[-0.5, f64::INFINITY, f64::MIN_POSITIVE])),
            Constant::String { text: self.list(4, |make| make.rng.u8(..)), length: self.number() },
            Constant::Function(self.function()),
            Constant::Address { kind: self.word(), address: self.big() },
            Constant::Word(self.word()),
            Constant::Object(self.text()),
            Constant::Slot { key: 3, slot: self.number() },
        ];
        let (steps, results) = (self.steps(), self.rng.u32(..6));
        let operand = |make: &mut Self| match make.rng.u8(..5) {
            0 => Operand::None,
            1 => Operand::Result(make.rng.u32(..=results)),
            2 => Operand::Constant(make.rng.u32(..constants.len() as u32)),
            3 => Operand::Literal(make.pick(&[0, -1, i32::MIN, i32::MAX])),
            _ => Operand::Word(make.word()),
        };
        let ir = (0..results).map(|_| {
            let (register, spill) =
                (Location::Register(self.word()), Location::Spill(self.short()));
            IrInstruction {
                opcode: self.word(),
                kind: self.word(),
                operands: [operand(self), operand(self)],
                guard: self.rng.bool(),
                phi: self.rng.bool(),
                location: self.pick(&[
                    Location::None,
                    register,
                    spill,
                    Location::Sunk(None),
                    Location::Sunk(Some(1)),
                ]),
                step: self.rng.u32(..=steps.len() as u32).checked_sub(1),
            }
        });
        let ir = ir.collect();
        let bytes = self.list(20, |make| make.rng.u8(..));
        let snapshots = self.list(3, |make| Snapshot {
            ir: make.rng.u32(..=results + 1),
            offset: make.rng.u32(..=bytes.len() as u32),
            resume: make.maybe(Self::place),
            slot_count: make.short(),
            slots: make.list(3, |make| Slot {
                number: make.short(),
                value: operand(make),
                frame: make.rng.bool(),
                continuation: make.rng.bool(),
            }),
        });
        let symbols =
            [Symbol::Exit(self.short()), Symbol::Trace(TraceId(0)), Symbol::Function(self.word())];
        let symbols = self.list(3, |make| (make.big(), make.pick(&symbols)));
        let machine =
            MachineCode { address: self.big(), bytes, loop_offset: self.maybe(|_| 0), symbols };
        TraceBody { steps, ir, constants, snapshots, machine }
    }

    fn execution(&mut self, cost: MetricId) -> Execution {
        let shape = |make: &mut Self| LoopShape {
            start: make.number(),
            end: make.number(),
            body: make.number(),
        };
        Execution {
            process: ProcessId(0),
            level: self.pick(&[Level::None, Level::Counts, Level::Timing, Level::Full]),
            elapsed_ns: self.big(),
            overhead_ns: self.maybe(Self::big),
            clock_floor_ns: self.maybe(Self::amount),
            instructions: self.list(8, |make| InstructionStats {
                function: make.function(),
                pc: make.number(),
                count: make.big(),
                timing: make.maybe(Self::timing),
                branch: make.maybe(|make| Branch { taken: make.big(), not_taken: make.big() }),
                reads: make.maybe(Self::big),
                writes: make.maybe(Self::big),
                costs: make.list(1, |make| (cost, make.amount())),
            }),
            jumps: self.list(4, |make| Jump {
                function: make.function(),
                from: make.number(),
                to: make.number(),
                count: make.big(),
            }),
            loops: self.list(2, |make| (make.function(), shape(make))),
            pairs: self.list(3, |make| (make.word(), make.word(), make.big())),
        }
    }
}
