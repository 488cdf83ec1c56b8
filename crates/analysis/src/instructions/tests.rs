use vmscope_model::*;

use super::*;

/// `for i = 1, 10 do helper() end` in two processes, with timer samples and no timing.
fn sampled_profile() -> Profile {
    let mut builder = Builder::new(Run::default());
    let time = builder.metric(Metric::time(Method::Sampled));
    let code = ["FORI", "CALL", "FORL", "RET"].into_iter().zip(0..).map(|(opcode, pc)| {
        let (operands, comment) = Default::default();
        Instruction {
            pc,
            opcode: opcode.into(),
            operands,
            comment,
            line: Some(pc + 1),
            target: None,
        }
    });
    let main = builder.function(Function { code: code.collect(), ..Function::default() });
    let helper = builder.function(Function::named("helper", FunctionKind::Script));
    let builtin = builder.function(Function::named("print", FunctionKind::Builtin));
    for _ in 0..2 {
        let (host, version, command, settings) = Default::default();
        let process = Process {
            host,
            pid: None,
            runtime: "vm".into(),
            version,
            command,
            settings,
            ended: None,
        };
        let process = builder.process(process);
        let thread = builder.thread(Thread::named(process, String::new()));
        let at = |pc| Frame { pc: Some(pc), ..Frame::of(main) };
        let stacks: [(&[Frame], f64); 5] = [
            (&[at(1)], 1.0),
            (&[at(1), Frame::of(builtin)], 10.0),
            (&[at(1), Frame::of(helper)], 100.0),
            (&[at(1), Frame::of(helper), at(1), Frame::of(helper)], 1000.0),
            (&[at(3)], 5.0),
        ];
        for (frames, amount) in stacks {
            let stack =
                frames.iter().fold(None, |caller, frame| Some(builder.stack(caller, *frame)));
            let context = Context::new(thread, stack, State::Interpreted);
            builder.sample(Sample { at_ns: 0, context, metric: time, count: 1, amount });
        }
        let stats = [1, 10, 10, 1].into_iter().zip(0..).map(|(count, pc)| InstructionStats {
            function: main,
            pc,
            count,
            timing: None,
            branch: (pc == 2).then_some(Branch { taken: 9, not_taken: 1 }),
            reads: None,
            writes: None,
            costs: Vec::new(),
        });
        builder.push(Fact::Execution(Execution {
            process,
            level: Level::Counts,
            elapsed_ns: 1_000_000_000,
            overhead_ns: None,
            clock_floor_ns: None,
            instructions: stats.collect(),
            jumps: vec![Jump { function: main, from: 2, to: 1, count: 9 }],
            loops: vec![(main, LoopShape { start: 0, end: 2, body: 1 })],
            pairs: vec![("CALL".into(), "FORL".into(), 10)],
        }));
    }
    builder.finish()
}

#[test]
fn processes_add_up() {
    let found = Instructions::of(&sampled_profile()).unwrap();
    assert_eq!((found.summary.instructions, found.summary.unique_instructions), (44, 4));
    assert_eq!(found.summary.per_second, Some(22.0));
    assert_eq!(found.rows[1].branch, Some(Branch { taken: 18, not_taken: 2 }));
    assert_eq!((found.opcodes[0].opcode.as_str(), found.opcodes[0].count), ("CALL", 20));
    assert_eq!(found.pairs[0].count, 20);
    let [only] = &found.loops[..] else { panic!("{:?}", found.loops) };
    assert_eq!((only.line, only.entries, only.iterations, only.instructions), (Some(1), 2, 20, 42));
}

#[test]
fn samples_time_a_call_with_its_built_ins_and_a_loop_with_its_callees() {
    let found = Instructions::of(&sampled_profile()).unwrap();
    assert_eq!(found.summary.time_method, Some(Method::Sampled));
    let slowest: Vec<_> = found.slowest().iter().map(|row| (row.pc, row.total_ns)).collect();
    assert_eq!(slowest, [(1, Some(22.0)), (3, Some(10.0))]);
    assert_eq!(found.rows[0].percentile_ns(50.0), None);
    assert_eq!(found.loops[0].total_ns, Some(2222.0));
}

#[test]
fn times_that_were_not_measured_are_unknown() {
    let profile = Profile { samples: Vec::new(), ..sampled_profile() };
    let found = Instructions::of(&profile).unwrap();
    assert_eq!(found.summary.time_method, None);
    assert_eq!((found.rows[0].total_ns, found.loops[0].total_ns), (None, None));
    assert!(Instructions::of(&Profile::default()).is_none());
}
