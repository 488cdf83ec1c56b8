//! Made-up programs that wait, stutter and leak.

use vmscope_model::*;

use crate::example::{MS, Sketch};

pub const MIB: u64 = 1 << 20;

/// What a span spends: milliseconds, a metric, a state and a stack.
type Part<'a> = (u64, fn(Method) -> Metric, State, &'a [FunctionId]);

impl Sketch {
    /// Each function stands at its second line.
    fn context(&mut self, state: State, functions: &[FunctionId]) -> Context {
        let frames = functions.iter().map(|function| Frame { pc: Some(1), ..Frame::of(*function) });
        let stack = frames.fold(None, |caller, frame| Some(self.out.stack(caller, frame)));
        Context::new(self.thread, stack, state)
    }

    fn sample(&mut self, ms: u64, metric: fn(Method) -> Metric, context: Context) -> Sample {
        let (at_ns, metric) = (self.at_ms * MS, self.out.metric(metric(Method::Sampled)));
        let sample = Sample { at_ns, context, metric, count: ms, amount: (ms * MS) as f64 };
        self.out.sample(sample);
        sample
    }

    fn wait(&mut self, ms: u64, on: &str, functions: &[FunctionId]) {
        let context =
            Context { activity: Some(on.into()), ..self.context(State::Waiting, functions) };
        self.sample(ms, Metric::waited, context);
    }

    /// The last of the names is that of the span.
    fn span(&mut self, names: &[&str], is_kept: bool, parts: &[Part<'_>]) {
        let span =
            names.iter().fold(None, |outer, name| Some(SpanPath::within(outer, (*name).into())));
        let samples = parts.iter().map(|&(ms, metric, state, functions)| {
            let context = Context { span, ..self.context(state, functions) };
            self.sample(ms, metric, context)
        });
        let samples: Vec<_> = samples.collect();
        let (at_ns, total_ns) = (self.at_ms * MS, parts.iter().map(|part| part.0 * MS).sum());
        for name in names.iter().copied().map(Name::new) {
            self.out.span(ProcessId(0), name, at_ns + total_ns, total_ns);
            let (thread, samples) = (self.thread, samples.clone());
            if is_kept {
                self.out.push(Fact::KeptSpan(KeptSpan { name, thread, at_ns, total_ns, samples }));
            }
        }
    }

    fn gauge(&mut self, name: &str, thread: Option<ThreadId>, value: u64) {
        let (at_ns, process, name) = (self.at_ms * MS, ProcessId(0), name.into());
        self.out.advance(at_ns);
        self.out.push(Fact::Gauge(Gauge { at_ns, process, thread, name, value }));
    }

    /// Of stacks, each with its bytes and its count.
    fn inventory(&mut self, metric: Metric, held: &[(&[FunctionId], u64, u64)]) {
        let (at_ns, metric) = (self.at_ms * MS, self.out.metric(metric));
        let samples = held.iter().map(|&(functions, bytes, count)| {
            let context = self.context(State::Unknown, functions);
            Sample { at_ns, context, metric, count, amount: bytes as f64 }
        });
        let samples = samples.collect();
        self.out.push(Fact::Inventory(Inventory { at_ns, process: ProcessId(0), metric, samples }));
    }

    fn builtin(&mut self, name: &str) -> FunctionId {
        self.out.function(Function::named(name, FunctionKind::Builtin))
    }

    fn becomes(&mut self, runtime: &str) {
        let (host, version, command) = Default::default();
        let (pid, runtime, settings) = (Some(1), runtime.into(), Vec::new());
        let process = Process { host, pid, runtime, version, command, settings, ended: None };
        self.out.push(Fact::Process(ProcessId(0), process));
        self.out.set_clock(Clock::Wall);
    }
}

/// Every `every_ms` for two seconds, a request of each name begins. The first ten of each are kept.
/// The host is idle for 500 ms, and runnable for 100.
///
/// | name | ms | |
/// | --- | --- | --- |
/// | GET /users | 1 | running at app.lua:11 |
/// | | `query_ms` | suspended in `receive`, below resty/redis.lua and app.lua:11 |
/// | GET /orders | `render_ms` | running at app.lua:21, all in the zone `render` |
/// | | 1 | blocked in `io.read`, below app.lua:21 |
pub fn gateway(every_ms: u64, query_ms: u64, render_ms: u64) -> Profile {
    let mut run = Sketch::new(1);
    run.becomes("luajit");
    let (key, value) = ("cgroup throttling".into(), "Its cgroup was throttled for 90 ms.".into());
    run.out.push(Fact::Setting { process: ProcessId(0), key, value });
    let users = run.function("users", "app.lua", 10, "a");
    let orders = run.function("orders", "app.lua", 20, "b");
    let get = run.function("redis.get", "/usr/share/lua/5.1/resty/redis.lua", 100, "c");
    let [receive, read] = ["receive", "io.read"].map(|name| run.builtin(name));
    let host = run.out.function(Function::named("[host]", FunctionKind::Marker));
    run.spend(500, State::Waiting, &[host]);
    run.spend(100, State::Runnable, &[host]);
    for nth in 0..2000 / every_ms {
        run.at_ms = nth * every_ms;
        let query = (query_ms, Metric::waited as _, State::Waiting, &[users, get, receive][..]);
        run.span(&["GET /users"], nth < 10, &[(1, Metric::time, State::Compiled, &[users]), query]);
        let render = (render_ms, Metric::time as _, State::Interpreted, &[orders][..]);
        let parts: [Part<'_>; 2] = [render, (1, Metric::time, State::Waiting, &[orders, read])];
        run.span(&["GET /orders", "render"], nth < 10, &parts);
    }
    run.out.finish()
}

/// 300 frames of 3 ms. In every sixtieth, `autosave` takes 30 ms more, and in one the process is
/// kept off the CPU for 200 ms. `encode` runs in all of them.
pub fn game() -> Profile {
    let mut run = Sketch::new(1);
    let update = run.function("love.update", "main.lua", 70, "a");
    let physics = run.function("physics", "main.lua", 10, "b");
    let autosave = run.function("autosave", "save.lua", 40, "c");
    let serialize = run.function("serialize", "save.lua", 20, "d");
    let encode = run.function("encode", "json.lua", 1, "e");
    let stacks = [vec![update, physics], vec![update, encode], vec![update, autosave, serialize]];
    let stacks = [&stacks[..], &[vec![update, autosave, serialize, encode]]].concat();
    for frame in 0..300 {
        run.at_ms = frame * 1000 / 60;
        let (saves, stalls) = (frame % 60 == 30, frame == 100);
        let running = [2, 1, 20, 10].into_iter().zip(&stacks).take(if saves { 4 } else { 2 });
        let mut parts: Vec<Part<'_>> = running
            .map(|(ms, stack)| (ms, Metric::time as _, State::Compiled, &stack[..]))
            .collect();
        parts.extend(stalls.then_some((200, Metric::time as _, State::Runnable, &stacks[0][..])));
        run.span(&["love.update"], saves || stalls || frame < 20, &parts);
    }
    run.out.finish()
}

/// Over a second, four clients wait 3 s for `orders` and 1 s for a timer. `orders` runs for 300 ms
/// and waits 700 ms for `store`, which runs for 700 ms. Fifty other servers are idle.
pub fn node() -> Profile {
    let mut run = Sketch::new(1);
    run.becomes("beam");
    let application = Some("stdlib".into());
    let [call, idle] = ["gen:do_call/4", "gen_server:loop/7"].map(|name| {
        let application = application.clone();
        run.out.function(Function { application, ..Function::named(name, FunctionKind::Script) })
    });
    let buy = run.function("client:buy/1", "client.erl", 10, "a");
    let price = run.function("orders:price/1", "orders.erl", 20, "b");
    let scan = run.function("store:scan/1", "store.erl", 30, "c");
    let start = |run: &mut Sketch, name: String, kind: &str| {
        let thread = Thread { kind: Some(kind.into()), ..Thread::named(ProcessId(0), name) };
        run.thread = run.out.thread(thread);
    };
    for nth in 0..50 {
        start(&mut run, format!("<0.{nth}.0>"), "session:init/1");
        run.wait(1000, Context::IDLE, &[idle]);
    }
    for nth in 0..4 {
        start(&mut run, format!("<0.{nth}.1>"), "client:run/0");
        run.wait(750, "orders", &[buy, call]);
        run.wait(250, "timer", &[buy]);
    }
    start(&mut run, "<0.9.2>".into(), "store:init/1");
    run.spend(700, State::Compiled, &[idle, scan]);
    run.wait(300, Context::IDLE, &[idle]);
    start(&mut run, "orders".into(), "orders:init/1");
    run.spend(300, State::Compiled, &[idle, price]);
    run.wait(700, "store:init/1", &[idle, price, call]);
    for step in 0..=10 {
        run.at_ms = step * 100;
        run.gauge(Gauge::MAILBOX, Some(run.thread), step.min(3));
    }
    run.out.finish()
}

/// Twenty seconds with an inventory each. A cache fills to 100 MiB in the first five, garbage is
/// made at 50 MiB a second, and app.lua:21 keeps `leak_kib` a second.
pub fn leaking(leak_kib: u64) -> Profile {
    let mut run = Sketch::new(1);
    let [fill, remember, render] = [("fill", 10), ("remember", 20), ("render", 30)]
        .map(|(name, line)| run.function(name, "app.lua", line, name));
    let allocated = run.out.metric(Metric::allocated(Method::Sampled));
    for second in 1..=20 {
        run.at_ms = second * 1000 - 500;
        run.spend(900, State::Compiled, &[render]);
        let (at_ns, context) = (run.at_ms * MS, run.context(State::Compiled, &[render]));
        run.out.sample(Sample {
            at_ns,
            context,
            metric: allocated,
            count: 800,
            amount: (50 * MIB) as f64,
        });
        run.at_ms = second * 1000;
        let (cache, leak) = (20 * MIB * second.min(5), leak_kib * 1024 * second);
        let sampled = |bytes| bytes / (64 * 1024);
        run.inventory(
            Metric::live(),
            &[(&[fill], cache, sampled(cache)), (&[remember], leak, sampled(leak))],
        );
        run.gauge(Gauge::HEAP, None, cache + leak + second % 4 * 10 * MIB);
    }
    run.out.finish()
}

/// Taken `second` seconds after the epoch. Each session has a table of 64 bytes and a string of 960.
/// Routes have 8 MiB, and prototypes 1 MiB.
pub fn census(second: u32, sessions: u64) -> Profile {
    let mut run = Sketch::new(second);
    run.becomes("luajit");
    run.out.push(Fact::Setting {
        process: ProcessId(0),
        key: "paused for".into(),
        value: "41 ms".into(),
    });
    let names = [
        "package.loaded.gateway",
        "upvalue sessions",
        "[*]",
        "table",
        "string",
        "routes",
        "prototypes",
    ];
    let [module, upvalue, keys, table, string, routes, prototypes] =
        names.map(|name| run.builtin(name));
    let held: [(&[_], _, _); 4] = [
        (&[module, upvalue, keys, table], 64 * sessions, sessions),
        (&[module, upvalue, keys, string], 960 * sessions, sessions),
        (&[module, routes, string], 8 * MIB, 1),
        (&[prototypes], MIB, 300),
    ];
    run.inventory(Metric::retained(), &held);
    run.out.finish()
}

/// 100 frames that run a millisecond in each of 30 systems. In every twentieth a timer calls
/// `autosave` for 100 ms, and in as many others each system takes four times as long.
pub fn busy_game() -> Profile {
    let mut run = Sketch::new(1);
    let [update, timer, autosave, encode] = ["update", "Timer.update", "autosave", "encode"]
        .map(|name| run.function(name, &format!("{name}.lua"), 1, name));
    let systems = Vec::from_iter(
        (0..30).map(|nth| [update, run.function("system", "systems.lua", 10 * nth, "")]),
    );
    let saving = [update, timer, autosave, encode];
    for frame in 0..100 {
        run.at_ms = frame * 200;
        let each = systems.iter().map(|stack| (if frame % 20 == 1 { 4 } else { 1 }, &stack[..]));
        let parts = each.chain((frame % 20 == 2).then_some((100, &saving[..])));
        let parts: Vec<Part<'_>> =
            parts.map(|(ms, stack)| (ms, Metric::time as _, State::Compiled, stack)).collect();
        run.span(&["update"], true, &parts);
    }
    run.out.finish()
}
