//! A made-up server, as `record` sees it with and without `--native`.

use vmscope_model::*;

pub const TEMPLATE: &str = "std::map<a;b, <img src=x>>::find(\x1b[31m) const";
const TEXT: &str = "local function handle(body)
  local order = cjson.decode(body)
  seen[order.id] = order
  return total(order)
end
";

/// The frames in brackets are native. The first two rows are at 0 s, and the others at 1 s.
///
/// | ms | stack, after [main] | activity |
/// | --- | --- | --- |
/// | `decode_ms` | handle:2, C function, [json_parse], [strtod] | strtod in libc.so.6 |
/// | 50 | handle:2, C function, [cjson.so+0x1a2b0] | in cjson.so |
/// | 240 | handle:3, [lj_tab_resize] | table rehash |
/// | 60 | handle:3 | |
/// | 100 | handle:4 | |
/// | 110 | `[host]`, or [`TEMPLATE`] | `TEMPLATE` in gateway |
/// | 40 | `[host]`, or [`[kernel]`] | kernel |
pub fn gateway(has_native_frames: bool, decode_ms: u64) -> Profile {
    let mut out = Builder::new(Run { command: vec!["gateway".into()], ..Run::default() });
    let metric = out.metric(Metric::time(Method::Sampled));
    let process = out.process(Process {
        host: String::new(),
        pid: Some(1),
        runtime: "vm".into(),
        version: "1".into(),
        command: Vec::new(),
        settings: Vec::new(),
        ended: None,
    });
    let thread = out.thread(Thread::named(process, "main"));
    let source =
        Some(out.source(Source { name: "app/orders.lua".into(), text: Some(TEXT.into()) }));
    let lines = Some(Lines { first: 1, last: 5 });
    let handle =
        out.function(Function { source, lines, ..Function::named("handle", FunctionKind::Script) });
    let line = |line| Some(Frame { lines: Some(Lines::single(line)), ..Frame::of(handle) });
    let decode = Some(Frame::of(out.function(Function::named("C function", FunctionKind::Native))));
    let host = (!has_native_frames)
        .then(|| Frame::of(out.function(Function::named("[host]", FunctionKind::Marker))));

    let mut native = |name: &str, library: &str, file: Option<&str>| {
        has_native_frames.then(|| {
            let source = file.map(|name| out.source(Source { name: name.into(), text: None }));
            let (library, lines) = (Some(library.into()), file.map(|_| Lines::single(70)));
            let named = Function::named(name, FunctionKind::Native);
            let function = out.function(Function { library, source, lines, ..named });
            Frame { lines: file.map(|_| Lines::single(77)), ..Frame::of(function) }
        })
    };
    let main = native("main", "gateway", Some("src/main.c"));
    let parse = native("json_parse", "cjson.so", None);
    let strtod = native("strtod", "libc.so.6", Some("stdlib/strtod.c"));
    let nameless = native("cjson.so+0x1a2b0", "cjson.so", None);
    let resize = native("lj_tab_resize", "libluajit.so", None);
    let find = native(TEMPLATE, "gateway", None);
    let kernel = native("[kernel]", "kernel", None);

    let in_gateway = format!("{TEMPLATE} in gateway");
    for (second, ms, state, frames, activity) in [
        (
            0,
            decode_ms,
            State::Native,
            vec![line(2), decode, parse, strtod],
            Some("strtod in libc.so.6"),
        ),
        (0, 50, State::Native, vec![line(2), decode, nameless], Some("in cjson.so")),
        (1, 240, State::Compiled, vec![line(3), resize], Some("table rehash")),
        (1, 60, State::Compiled, vec![line(3)], None),
        (1, 100, State::Interpreted, vec![line(4)], None),
        (1, 110, State::Native, vec![host, find], Some(&*in_gateway)),
        (1, 40, State::Native, vec![host, kernel], Some("kernel")),
    ] {
        let frames = [main].into_iter().chain(frames).flatten();
        let stack = frames.fold(None, |caller, frame| Some(out.stack(caller, frame)));
        let context = Context {
            thread,
            stack,
            state,
            site: None,
            activity: activity.map(Name::new),
            span: None,
            size: None,
        };
        let (at_ns, amount) = (second * 1_000_000_000, ms as f64 * 1e6);
        out.sample(Sample { at_ns, context, metric, count: ms, amount });
    }
    out.finish()
}
