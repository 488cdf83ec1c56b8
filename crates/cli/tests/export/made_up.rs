//! A recording with known numbers, awkward names, recursion, instructions and jumps.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use vmscope_model::*;

pub const TOTAL_NS: f64 = 100e6;
pub const HOTTEST: &str = "(1) <b>&\"hot\"</b> 解析 (lib/a b.vm:20)";

/// Of the last minute.
pub fn recording(folder: &Path) -> PathBuf {
    save(folder, profile(Duration::from_secs(60), Duration::from_secs(60)))
}

pub fn save(folder: &Path, profile: Profile) -> PathBuf {
    let path = folder.join("made-up.vmscope");
    vmscope_recording::write_profile(File::create(&path).unwrap(), profile).unwrap();
    path
}

/// It started `age` ago.
pub fn profile(age: Duration, duration: Duration) -> Profile {
    let command = vec!["/opt/my app".into(), "</title>--\n".into()];
    let started_unix_ns = (SystemTime::UNIX_EPOCH.elapsed().unwrap() - age).as_nanos() as u64;
    let mut builder = Builder::new(Run { command, started_unix_ns, ..Run::default() });
    builder.advance(duration.as_nanos() as u64);
    let process = builder.process(Process {
        host: "web-1".into(),
        pid: Some(1),
        runtime: "toy".into(),
        version: "1".into(),
        command: Vec::new(),
        settings: Vec::new(),
        ended: None,
    });
    let thread = builder.thread(Thread::named(process, "main"));
    let time = builder.metric(Metric::time(Method::Sampled));
    let allocated = builder.metric(Metric::allocated(Method::Sampled));

    let source = Some(builder.source(Source { name: "lib/a b.vm".into(), text: None }));
    let mut function = |name: &str, first: Option<u32>| {
        let instruction = |pc| Instruction {
            pc,
            opcode: "OP".into(),
            operands: String::new(),
            comment: String::new(),
            line: first.map(|first| first + pc),
            target: None,
        };
        builder.function(Function {
            source: first.and(source),
            lines: first.map(Lines::single),
            code: (0..4).map(instruction).collect(),
            ..Function::named(name, FunctionKind::Script)
        })
    };
    let main = function("main", Some(1));
    let hot = function("(1) <b>&\"hot\"</b> 解析", Some(20));
    // Together these two would be the hottest.
    let [step, namesake] = [10, 30].map(|line| function("step", Some(line)));
    let [split, numbered, comment] =
        ["a;b\nfn=c\x1b", "zone 2", "# root"].map(|it| function(it, None));

    let samples = [
        (vec![main, hot], 25),
        (vec![main, step, hot, step, hot], 15),
        (vec![main, step], 22),
        (vec![main, namesake], 23),
        (vec![main, split], 4),
        (vec![main, numbered], 5),
        (vec![comment], 3),
        (vec![], 3),
    ];
    for (functions, count) in samples {
        let push =
            |caller, function: &FunctionId| Some(builder.stack(caller, Frame::of(*function)));
        let stack = functions.iter().fold(None, push);
        let context = Context::new(thread, stack, State::Interpreted);
        for (metric, each) in [(time, 1e6), (allocated, 64.0)] {
            builder.sample(Sample {
                at_ns: 0,
                context,
                metric,
                count,
                amount: count as f64 * each,
            });
        }
    }

    let stats = |pc, count, total_ns, branch| InstructionStats {
        function: hot,
        pc,
        count,
        timing: Some(Timing { total_ns, ..Timing::default() }),
        branch,
        reads: None,
        writes: None,
        costs: Vec::new(),
    };
    let branch = Some(Branch { taken: 9, not_taken: 1 });
    builder.push(Fact::Execution(Execution {
        process,
        level: Level::Timing,
        elapsed_ns: 0,
        overhead_ns: None,
        clock_floor_ns: None,
        instructions: vec![
            stats(0, 1, 1e6, None),
            stats(2, 10, 30e6, None),
            stats(3, 10, 9e6, branch),
        ],
        jumps: [(0, 1), (3, 9)]
            .map(|(from, count)| Jump { function: hot, from, to: 2, count })
            .into(),
        pairs: Vec::new(),
        loops: Vec::new(),
    }));
    builder.finish()
}
