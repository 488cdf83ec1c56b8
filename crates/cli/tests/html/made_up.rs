//! What no short run gives for certain: a crowd of named threads, and a branch that rarely misses.

use vmscope_model::*;

const TASKS: u32 = 50_000;

/// | ms | thread | stack |
/// | --- | --- | --- |
/// | 30,000 | the queue "orders" | gen_server:loop, exchange:route, ets:lookup |
/// | 20,000 | the queue "audit" | gen_server:loop |
/// | 1 each | the tasks | Shop.Cart.total |
pub fn node() -> Profile {
    let mut out = Builder::new(Run { command: vec!["broker".into()], ..Run::default() });
    let metric = out.metric(Metric::time(Method::Sampled));
    let process = out.process(Process {
        host: String::new(),
        pid: Some(1),
        runtime: "beam".into(),
        version: "28".into(),
        command: Vec::new(),
        settings: Vec::new(),
        ended: None,
    });
    let mut function = |name: &str, module: &str, application: &str, file: Option<&str>| {
        let source = file.map(|name| out.source(Source { name: name.into(), text: None }));
        let kind = if file.is_some() { FunctionKind::Script } else { FunctionKind::Builtin };
        let (opcode, operands, comment) = ("is_eq".into(), "x0 k1".into(), "\"coupon\"".into());
        let test = Instruction { pc: 0, opcode, operands, comment, line: Some(7), target: None };
        out.function(Function {
            module: Some(module.into()),
            application: Some(application.into()),
            source,
            code: Vec::from_iter(file.map(|_| test)),
            ..Function::named(name, kind)
        })
    };
    let serve = function("gen_server:loop/7", "gen_server", "stdlib", Some("otp/gen_server.erl"));
    let route = function("exchange:route/2", "exchange", "broker", Some("src/exchange.erl"));
    let total = function("Shop.Cart.total/1", "Shop.Cart", "shop", Some("lib/cart.ex"));
    let lookup = function("ets:lookup/2", "ets", "stdlib", None);

    let queue = ("queue:init/1", "broker");
    let queues = [
        (queue, Some("{queue,orders}"), 30_000, vec![serve, route, lookup]),
        (queue, Some("{queue,<img src=x>audit}"), 20_000, vec![serve]),
    ];
    let tasks = (0..TASKS).map(|_| (("Shop.check_out/0", "shop"), None, 1, vec![total]));
    for (number, ((kind, application), label, ms, functions)) in
        (1..).zip(queues.into_iter().chain(tasks))
    {
        let thread = out.thread(Thread {
            kind: Some(kind.into()),
            label: label.map(Into::into),
            application: Some(application.into()),
            ..Thread::named(process, format!("<0.{number}.0>"))
        });
        let frames = functions.into_iter().map(|it| Frame { pc: Some(0), ..Frame::of(it) });
        let stack = frames.fold(None, |caller, frame| Some(out.stack(caller, frame)));
        let context = Context::new(thread, stack, State::Compiled);
        out.sample(Sample { at_ns: 0, context, metric, count: ms, amount: ms as f64 * 1e6 });
    }
    let stats = |function, taken, not_taken| InstructionStats {
        function,
        pc: 0,
        count: taken + not_taken,
        timing: None,
        branch: Some(Branch { taken, not_taken }),
        reads: None,
        writes: None,
        costs: Vec::new(),
    };
    out.push(Fact::Execution(Execution {
        process,
        level: Level::Counts,
        elapsed_ns: 0,
        overhead_ns: None,
        clock_floor_ns: None,
        instructions: vec![stats(total, 999_800, 200), stats(route, 10, 0)],
        jumps: Vec::new(),
        pairs: Vec::new(),
        loops: Vec::new(),
    }));
    out.finish()
}
