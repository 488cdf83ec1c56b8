//! What a page keeps when it cannot hold everything. The browser tests are in `viewer/test`.

use std::collections::HashMap;
use std::sync::LazyLock;

use base64::Engine;
use serde_json::{Value, json};
use vmscope_model::*;

use super::{LIMITS, Limits, write_within};
use crate::{Report, Sort};

const TRACES: u32 = 640;
const MILLISECOND: u64 = 1_000_000;

/// Lists a trace as machine code that does not compress, and IR with awkward operands.
struct Verbose;

impl Dialect for Verbose {
    fn runtime(&self) -> &'static str {
        "toy"
    }

    fn list_trace(&self, _: &Profile, trace: TraceId) -> TraceListing {
        let row = |offset: u32| {
            let noise = u64::from(trace.0 << 8 | offset).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            MachineRow { offset, length: 1, text: format!("{noise:x}"), ..MachineRow::default() }
        };
        let operands = "0001  \"0001\u{fffc}\" (0002 10002)".into();
        TraceListing {
            ir: vec![IrRow { operands, uses: vec![1, 2], ..IrRow::default() }],
            snapshots: Vec::new(),
            machine: (0..30).map(row).collect(),
        }
    }
}

/// Trace `n` runs for `n + 1` ms in function `n % 4`, under a caller of its own.
fn profile() -> Profile {
    let mut builder = Builder::new(Run::default());
    let metric = builder.metric(Metric::time(Method::Sampled));
    let process = builder.process(Process {
        host: String::new(),
        pid: None,
        runtime: "toy".into(),
        version: String::new(),
        command: Vec::new(),
        settings: Vec::new(),
        ended: None,
    });
    let thread = builder.thread(Thread::named(process, "main"));
    let mut function = |name| builder.function(Function::named(name, FunctionKind::Script));
    let [main, caller, leaves @ ..] = ["main", "caller", "a", "b", "c", "d"].map(&mut function);
    let root = builder.stack(None, Frame::of(main));
    let instruction = IrInstruction {
        opcode: "CALL".into(),
        kind: "num".into(),
        operands: [Operand::None; 2],
        guard: false,
        phi: false,
        location: Location::None,
        step: None,
    };
    for number in 0..TRACES {
        let leaf = leaves[number as usize % leaves.len()];
        let at_ns = u64::from(number) * 10 * MILLISECOND;
        let is_last = number == TRACES - 1;
        let trace = builder.trace(Trace {
            thread,
            number,
            at_ns,
            origin: if is_last {
                Origin::Side { parent: TraceId(0), exit: 1 }
            } else {
                Origin::Root
            },
            start: Place { function: leaf, pc: None },
            link: Link { kind: "return".into(), trace: None, callee: None },
            ir_count: 1,
            machine_bytes: 100,
            exits: Vec::new(),
            body: Some(Box::new(TraceBody { ir: vec![instruction], ..TraceBody::default() })),
        });
        let outer = builder.stack(Some(root), Frame { pc: Some(number), ..Frame::of(caller) });
        let stack = Some(builder.stack(Some(outer), Frame::of(leaf)));
        let site = Some(TraceSite { trace, snapshot: None, offset: None });
        let context = Context {
            thread,
            stack,
            state: State::Compiled,
            site,
            activity: None,
            span: None,
            size: None,
        };
        let amount = (u64::from(number + 1) * MILLISECOND) as f64;
        builder.sample(Sample { at_ns, context, metric, count: 1, amount });
    }
    builder.finish()
}

struct Written {
    bytes: u64,
    blocks: HashMap<String, Value>,
}

static WHOLE: LazyLock<Written> = LazyLock::new(|| written(&LIMITS));

fn written(limits: &Limits) -> Written {
    written_from(&profile(), limits)
}

fn written_from(profile: &Profile, limits: &Limits) -> Written {
    let report = Report {
        profile,
        findings: &[],
        dialects: &[&Verbose],
        metric: None,
        top: None,
        sort: Sort::Own,
    };
    let mut page = Vec::new();
    write_within(&mut page, &report, limits).unwrap();
    let page = String::from_utf8(page).unwrap();
    let block = |element: &str| {
        let (name, rest) = element.split_once("\">").unwrap();
        let base64 = rest.split_once('<').unwrap().0;
        let deflated = base64::engine::general_purpose::STANDARD.decode(base64).unwrap();
        let json = std::io::read_to_string(flate2::read::ZlibDecoder::new(&deflated[..])).unwrap();
        (name.to_owned(), serde_json::from_str(&json).unwrap())
    };
    let blocks = page.split("<script type=\"text/plain\" id=\"").skip(1).map(block).collect();
    Written { bytes: page.len() as u64, blocks }
}

impl Written {
    fn column(&self, path: &str) -> &[Value] {
        self.blocks["overview"].pointer(path).unwrap().as_array().unwrap()
    }

    fn follow(&self, row: &Value, path: &str) -> &Value {
        &self.column(path)[row.as_u64().unwrap() as usize]
    }

    fn own_time(&self) -> HashMap<&str, f64> {
        let mut times = HashMap::new();
        for (context, amount) in
            self.column("/samples/context").iter().zip(self.column("/samples/amount"))
        {
            let path = ["/contexts/stack", "/stacks/function", "/functions/name"];
            let name = path.iter().fold(context, |row, path| self.follow(row, path));
            *times.entry(name.as_str().unwrap()).or_default() += amount.as_f64().unwrap();
        }
        times
    }

    fn omission(&self) -> &str {
        let omissions = self.blocks["omissions"].as_array().unwrap();
        assert_eq!(omissions.len(), 1, "{omissions:?}");
        omissions[0].as_str().unwrap()
    }

    fn trace_blocks(&self) -> usize {
        self.blocks.keys().filter(|name| name.starts_with("traces-")).count()
    }
}

#[test]
fn a_page_within_its_limits_has_everything() {
    let page = &*WHOLE;
    assert_eq!(page.blocks["omissions"], json!([]));
    assert_eq!(page.column("/jit/traces/number").len(), 640);
    assert_eq!(page.trace_blocks(), 10);
}

#[test]
fn past_its_size_a_page_keeps_the_hottest_listings_and_says_so() {
    let limit = WHOLE.bytes - 100_000;
    let page = written(&Limits { traces_until: limit, ..LIMITS });
    assert!(page.bytes < limit + 1000, "{} bytes for a limit of {limit}", page.bytes);
    assert!((1..10).contains(&page.trace_blocks()));
    assert!(page.blocks.contains_key("traces-0"));
    let left_out = 640 - 64 * page.trace_blocks();
    assert!(page.omission().starts_with(&format!("The {left_out} coldest traces, of 640,")));
    assert_eq!(page.column("/jit/traces/number").len(), 640);
}

#[test]
fn only_traces_without_a_sample_give_way_to_the_smaller_limit() {
    let limits = Limits { cold_trace_bytes: 0, ..LIMITS };
    assert_eq!(written(&limits).trace_blocks(), 10);

    // The last 128 keep their samples, and one of them needs its parent.
    let mut profile = profile();
    profile.samples.drain(..512);
    assert_eq!(written_from(&profile, &LIMITS).trace_blocks(), 10);
    let page = written_from(&profile, &limits);
    assert_eq!(page.trace_blocks(), 3);
    assert!(page.omission().starts_with("The 448 coldest traces, of 640,"));
}

#[test]
fn a_hot_side_trace_keeps_its_cold_parent() {
    let page = written(&Limits { trace_rows: 3, ..LIMITS });
    assert_eq!(page.column("/jit/traces/number"), [0, 639, 638]);
    assert_eq!(page.column("/jit/traces/parent"), [json!(null), json!(0), json!(null)]);
    assert_eq!(page.omission(), "The 637 coldest traces, of 640, are not listed.");
    assert_eq!(page.own_time(), WHOLE.own_time());
}

#[test]
fn shortened_stacks_leave_own_time_exact() {
    let page = written(&Limits { stack_rows: 100, ..LIMITS });
    assert!(page.column("/stacks/caller").len() <= 100);
    assert_eq!(page.own_time(), WHOLE.own_time());
    assert_eq!(page.own_time()["a"], (1..=637).step_by(4).sum::<u64>() as f64 * 1e6);
    assert!(page.omission().contains("(rare callers)"));
}

#[test]
fn too_many_samples_make_time_coarser_and_lose_nothing() {
    let (fine, coarse) = (&*WHOLE, written(&Limits { sample_rows: 10, ..LIMITS }));
    let tick_ns = |page: &Written| page.blocks["overview"]["tickNs"].as_u64().unwrap();
    assert!(tick_ns(&coarse) > tick_ns(fine));
    assert_eq!(coarse.own_time(), fine.own_time());
}

#[test]
fn only_references_are_taken_out_of_operands() {
    let block = &WHOLE.blocks["traces-0"];
    let word = block["items"][0]["ir"]["operands"][0].as_u64().unwrap() as usize;
    assert_eq!(block["words"][word], "\u{fffc}  \"0001\u{fffd}\" (\u{fffc} 10002)");
}
