use vmscope_model::*;

use super::*;

const SECOND: u64 = 1_000_000_000;

/// A VM with one thread, whose facts are cut into periods of a second.
struct Vm {
    builder: Builder,
    periods: Periods,
    opening: Vec<Fact>,
    thread: ThreadId,
    now_ns: u64,
}

impl Vm {
    fn new() -> Self {
        let mut builder = Builder::new(Run { started_unix_ns: 5, ..Run::default() });
        let process = builder.process(Process {
            host: "host".into(),
            pid: Some(1),
            runtime: "vm".into(),
            version: String::new(),
            command: Vec::new(),
            settings: Vec::new(),
            ended: None,
        });
        let thread = builder.thread(Thread::named(process, "main"));
        Self { builder, periods: Periods::default(), opening: Vec::new(), thread, now_ns: 0 }
    }

    fn function(&mut self, name: &str) -> Place {
        let source = Some(self.builder.source(Source { name: name.into(), text: None }));
        let function = Function { source, ..Function::named(name, FunctionKind::Script) };
        Place { function: self.builder.function(function), pc: None }
    }

    fn trace(&mut self, start: Place, origin: Origin) -> TraceId {
        self.builder.trace(Trace {
            thread: self.thread,
            number: 1,
            at_ns: self.now_ns,
            origin,
            start,
            link: Link {
                kind: "loop".into(),
                trace: Some(self.builder.next_trace()),
                callee: None,
            },
            ir_count: 0,
            machine_bytes: 0,
            exits: Vec::new(),
            body: None,
        })
    }

    fn sample(&mut self, place: Place, depth: usize, trace: Option<TraceId>) {
        let frame = Frame::of(place.function);
        let stack = (0..depth).fold(None, |caller, _| Some(self.builder.stack(caller, frame)));
        let site = trace.map(|trace| TraceSite { trace, snapshot: None, offset: None });
        let context = Context {
            thread: self.thread,
            stack,
            state: State::Compiled,
            site,
            activity: None,
            span: None,
            size: None,
        };
        let metric = self.builder.metric(Metric::time(Method::Sampled));
        let at_ns = self.now_ns + 10_000_000;
        self.builder.sample(Sample { at_ns, context, metric, count: 1, amount: 1.0 });
    }

    /// Ends the period, checks it as a reader would, and keeps only what is `held` and the thread.
    fn cut(&mut self, held: &[Definition]) -> Profile {
        let facts = self.periods.pass(self.builder.take());
        let (mut profile, mut checker) = (Profile::default(), Checker::default());
        for fact in self.opening.drain(..).chain(facts) {
            assert_eq!(checker.check(&profile, &fact), Ok(()), "{fact:?}");
            profile.apply(fact);
        }
        self.periods.retain([held, &[self.thread.into()]].concat(), &mut self.builder);
        self.now_ns += SECOND;
        self.opening = self.periods.begin(self.now_ns, &mut self.builder);
        profile
    }
}

#[test]
fn a_period_repeats_what_it_needs_as_last_amended_but_no_counts() {
    let mut vm = Vm::new();
    let [hot, cold] = ["hot", "cold"].map(|name| vm.function(name));
    let root = vm.trace(hot, Origin::Root);
    let side = vm.trace(hot, Origin::Side { parent: root, exit: 2 });
    let exit = Exit { number: 2, count: 10, exact: false, to: Some(side) };
    vm.builder.push(Fact::Exit(root, exit));
    vm.builder.push(Fact::TraceBody(side, Box::default()));
    vm.builder.push(Fact::Rename(hot.function, "renamed".into()));
    let abort = vm.builder.abort(Abort {
        thread: vm.thread,
        code: "NYI".into(),
        reason: String::new(),
        subject: None,
        origin: Origin::Root,
        start: hot,
        place: hot,
        attempts: vec![Attempt { at_ns: 1, number: 3 }],
        steps: Vec::new(),
    });
    vm.builder.push(Fact::Blacklisting(Blacklisting { at_ns: 1, place: hot, abort }));
    let held = [side.into(), hot.function.into(), cold.function.into()];
    assert_eq!(vm.cut(&held).aborts[abort].attempts.len(), 1);
    assert_eq!(vm.cut(&held).functions.len(), 0);

    vm.sample(hot, 30_000, Some(side));
    let period = vm.cut(&held);
    assert_eq!(period.functions.values().map(|it| &*it.name).collect::<Vec<_>>(), ["renamed"]);
    assert_eq!(period.traces[root].exits, [Exit { count: 0, ..exit }]);
    assert!(period.traces[side].body.is_some());
    assert_eq!((period.blacklistings.len(), period.aborts[abort].attempts.len()), (1, 0));
    assert_eq!((period.run.started_unix_ns, period.samples[0].at_ns), (5 + 2 * SECOND, 10_000_000));

    vm.sample(hot, 30_000, None);
    assert_eq!(vm.cut(&held).stacks.len(), 30_000);
}

#[test]
fn memory_and_resolution_stay_as_they_were_while_code_comes_and_goes() {
    let mut vm = Vm::new();
    let steady = vm.function("steady");
    let mut sizes = Vec::new();
    for _ in 0..1000 {
        let generated = vm.function("generated");
        let trace = vm.trace(generated, Origin::Root);
        vm.sample(generated, 3, Some(trace));
        vm.sample(steady, 2, None);
        let period = vm.cut(&[steady.function.into()]);
        assert_eq!((period.samples.len(), period.resolution_ns), (2, 5_000_000));
        sizes.push(vm.periods.known.len());
    }
    assert_eq!(sizes.iter().max(), sizes.first());
}

#[test]
fn a_period_keeps_its_start_when_the_clock_is_corrected() {
    let mut vm = Vm::new();
    vm.cut(&[]);
    vm.builder.set_clock(Clock::Wall);
    let run = vm.cut(&[]).run;
    assert_eq!((run.clock, run.started_unix_ns), (Clock::Wall, 5 + SECOND));
}

#[test]
fn only_a_period_that_lost_samples_warns_of_it() {
    let mut vm = Vm::new();
    vm.builder.warn("lasting", "");
    let mut codes = |lost: bool| {
        if lost {
            vm.builder.warn(LOST_SAMPLES, "");
            vm.builder.push(Fact::LostSamples(1));
        }
        vm.cut(&[]).warnings.into_iter().map(|warning| warning.code).collect::<Vec<_>>()
    };
    assert_eq!(codes(true), ["lasting", LOST_SAMPLES]);
    assert_eq!(codes(false), ["lasting"]);
    assert_eq!(codes(true), ["lasting", LOST_SAMPLES]);
}

#[test]
fn a_run_in_one_file_forgets_the_stacks_through_dead_functions() {
    let mut vm = Vm::new();
    let [alive, dead] = ["alive", "dead"].map(|name| Frame::of(vm.function(name).function));
    let root = vm.builder.stack(None, alive);
    let middle = vm.builder.stack(Some(root), dead);
    vm.builder.stack(Some(middle), alive);
    vm.builder.retain_stacks_of(|function| function == alive.function);
    assert_eq!((vm.builder.stack_count(), vm.builder.stack(None, alive)), (1, root));
}
