//! Each program in `events/` states its right answer in its first comment.

use vmscope_model::*;
use vmscope_testkit::LuaJit;

use crate::support::*;

fn has_ir(trace: &Trace, opcode: &str) -> bool {
    trace.body.as_ref().unwrap().ir.iter().any(|instruction| instruction.opcode == opcode)
}

#[test]
fn a_blacklisted_loop_has_its_aborts_and_no_trace() {
    on_every_build(&[], "events/blacklisted.lua", |run| {
        let report = run.json();
        let [abort] = &report["aborts"].as_array().unwrap()[..] else {
            panic!("{}", report["aborts"])
        };
        assert_eq!(abort["reason"], "NYI: bytecode FNEW");
        assert_eq!(
            (&abort["count"], &abort["line"], &abort["start_line"]),
            (&11.into(), &3.into(), &2.into())
        );
        assert_eq!(abort["blacklisted"], true);
        // The closure itself is never called, so nothing else gets hot.
        assert!(run.traces().is_empty());
    });
}

#[test]
fn time_in_a_built_in_is_not_its_callbacks() {
    sampled_on_every_build(&[], "events/c_callback.lua", |run| {
        let in_gsub = |sample: &Sample, names: &[&str]| {
            names == ["main chunk", "string.gsub"]
                && line(&run.profile, sample) == Some(Lines::single(4))
        };
        assert!(time_share(&run.profile, in_gsub) > 0.9);
    });
}

#[test]
fn a_string_chunk_has_its_text_and_a_stripped_one_only_bytecode() {
    on_every_build(&[], "events/chunks.lua", |run| {
        let function = |trace: usize| &run.profile.functions[run.traces()[trace].start.function];
        let text = |trace| run.profile.sources[function(trace).source.unwrap()].text.as_deref();
        assert_eq!(text(0), Some("local s = 0\nfor i = 1, 200 do s = s + i end"));
        assert_eq!(text(1), None);
        assert!(function(1).code.iter().any(|instruction| instruction.opcode == "FORL"));
        assert!(function(1).code.iter().all(|instruction| instruction.line.is_none()));
    });
}

#[test]
fn closures_are_one_function_and_none_is_kept_alive() {
    on_every_build(&[], "events/closures.lua", |run| {
        assert_eq!(run.stdout, "0\n");
        let closures = run
            .profile
            .functions
            .values()
            .filter(|function| function.lines.is_some_and(|lines| lines.first == 6));
        assert_eq!(
            closures.map(|function| function.name.as_str()).collect::<Vec<_>>(),
            ["closure of make"]
        );
    });
}

#[test]
fn an_exit_with_a_side_trace_is_counted_only_on_request() {
    let inner_exit =
        |run: &Recorded| *run.traces()[0].exits.iter().max_by_key(|exit| exit.count).unwrap();
    on_every_build(&[], "events/exits.lua", |run| {
        let exit = inner_exit(&run);
        assert_eq!(
            (exit.count, exit.exact, run.profile.traces[exit.to.unwrap()].number),
            (10, false, 2)
        );
        assert!(run.read("report").contains("10, then side trace 2"));
    });
    on_every_build(&["--count-exits"], "events/exits.lua", |run| {
        let exit = inner_exit(&run);
        assert_eq!((exit.count, exit.exact), (1000, true));
    });
}

#[test]
fn every_exit_is_counted_for_its_own_trace_though_numbers_are_used_again() {
    on_every_build(&[], "events/many_exits.lua", |run| {
        let traces = run.traces();
        let counts = traces.iter().map(|trace| trace.exits.iter().map(|exit| exit.count).sum());
        let heard: Vec<u64> = run.stdout.split(' ').map(|count| count.parse().unwrap()).collect();
        assert!(heard.iter().sum::<u64>() > 10_000 && traces.iter().all(|it| it.number < 30));
        assert_eq!(counts.collect::<Vec<u64>>(), heard);
    });
}

#[test]
fn in_a_storm_of_traces_only_those_that_ran_have_listings_unless_all_are_asked_for() {
    on_every_build(&["--rate", "1"], "events/storm.lua", |run| {
        let traces = run.traces();
        let busy = traces.iter().find(|it| it.exits.iter().any(|exit| exit.count >= 3000)).unwrap();
        assert!(busy.number >= 1500 && !busy.body.as_ref().unwrap().steps.is_empty());
        assert!(traces[..1000].iter().all(|trace| trace.body.is_some()));
        let bare = traces.iter().filter(|trace| trace.body.is_none()).count();
        // An emulator compiles too slowly for a storm.
        let is_quick = busy.at_ns - traces[0].at_ns < 1_000_000_000;
        assert!(!is_quick || bare >= 490, "{bare}");
        assert_eq!(bare > 0, run.warns("trace-detail-capped"));
        let mut check = vmscope();
        check.args(["check", "--compiled", "late"]).current_dir(run.folder.path());
        assert!(check.output().unwrap().status.success());
    });
    on_every_build(&["--all-traces"], "events/storm.lua", |run| {
        assert!(run.traces().len() >= 1500 && run.traces().iter().all(|it| it.body.is_some()));
    });
}

#[test]
fn a_flush_separates_two_traces_with_one_number() {
    on_every_build(&[], "events/flush.lua", |run| {
        let ([first, second], [flush]) = (&run.traces()[..], &run.profile.flushes[..]) else {
            panic!()
        };
        assert_eq!(
            (first.number, second.number, flush.code.as_str(), flush.traces),
            (1, 1, "requested", 1)
        );
        assert!(first.at_ns < flush.at_ns && flush.at_ns < second.at_ns);
        assert!(!has_ir(first, "MUL") && has_ir(second, "MUL"));
        assert_ne!(
            first.body.as_ref().unwrap().machine.bytes,
            second.body.as_ref().unwrap().machine.bytes
        );
    });
}

#[test]
fn strict_globals_do_not_matter() {
    on_every_build(&[], "events/hostile_globals.lua", |run| {
        assert_eq!((run.traces().len(), run.stderr.as_str()), (1, ""));
    });
}

#[test]
fn markup_and_escapes_stay_text() {
    on_every_build(&[], "events/markup.lua", |run| {
        let name = "<img src=x>;\x1b[31m\u{fffd}";
        assert!(run.json()["traces"].as_array().unwrap().iter().any(|trace| trace["file"] == name));
        for output in ["report", "export -f jdump"].map(|arguments| run.read(arguments)) {
            assert!(output.contains("<img src=x>") && !output.contains('\x1b'), "{output}");
        }
        assert!(run.read("export -f jdump").contains("\"<!--</script>\""));
        let page = run.read("report -f html");
        assert!(
            ["<img src=x>", "<b>x</b>", "<!--</script>"]
                .iter()
                .all(|markup| !page.contains(markup))
        );
    });
}

#[test]
fn a_number_taken_over_from_an_abort_has_only_its_own_trace() {
    on_every_build(&[], "events/number_reused.lua", |run| {
        let trace = *run.traces().last().unwrap();
        let aborted = run.profile.aborts.values().flat_map(|abort| &abort.attempts);
        assert!(aborted.clone().any(|attempt| attempt.number == trace.number));
        assert_eq!((trace.origin, run.profile.line(trace.start)), (Origin::Root, Some(8)));
        assert_eq!(opcodes(&run.profile, &trace.body.as_ref().unwrap().steps), ["ADDVV", "FORL"]);
    });
}

#[test]
fn os_exit_leaves_a_complete_recording() {
    for luajit in LuaJit::all() {
        let run = record(&[], luajit.command().arg(file("events/os_exit.lua")));
        assert_eq!((run.status, run.traces().len()), (Some(3), 1), "{}", luajit.name);
    }
}

#[test]
fn the_programs_own_listener_sees_the_trace_too() {
    on_every_build(&[], "events/other_listener.lua", |run| {
        assert_eq!(run.stdout, "[TRACE   1 other_listener.lua:4 loop]\n");
        assert_eq!(run.traces().len(), 1);
    });
}

#[test]
fn a_stitch_names_its_callee() {
    on_every_build(&[], "events/stitch_name.lua", |run| {
        assert_eq!(run.profile.functions[run.traces()[0].link.callee.unwrap()].name, "os.time");
        assert_eq!(run.traces()[1].origin, Origin::Stitch { parent: TraceId(0) });
    });
}

#[test]
fn waiting_is_measured_or_noted_and_never_cut_short() {
    on_every_build(&["--wall"], "events/waiting.lua", |run| {
        assert_eq!(run.stdout, "0\n");
        let waiting_ns = amount(&run.profile, Metric::TIME, |sample, names| {
            sample.context.state == State::Waiting
                && names == ["main chunk", "ffi.C.usleep"]
                && line(&run.profile, sample) == Some(Lines::single(5))
        });
        assert!((260e6..340e6).contains(&waiting_ns), "{waiting_ns}");
    });
    on_every_build(&[], "events/waiting.lua", |run| {
        assert_eq!(run.stdout, "0\n");
        assert!(run.warns("mostly-waiting"));
    });
}

#[test]
fn a_chunk_from_the_command_line_has_its_text_and_parameters() {
    const CHUNK: &str = "local s = 0 for i = 1, 200 do s = s + i end";
    for luajit in LuaJit::all() {
        let run = record(&[], luajit.command().args(["-E", "-Ohotloop=7", "-e", CHUNK]));
        let source = &run.profile.sources
            [run.profile.functions[run.traces()[0].start.function].source.unwrap()];
        assert_eq!((source.name.as_str(), source.text.as_deref()), ("(command line)", Some(CHUNK)));
        assert_eq!(run.profile.processes[ProcessId(0)].setting("hotloop"), Some("7"));

        let run = record(&["--no-source"], luajit.command().arg(file("events/chunks.lua")));
        assert!(run.profile.sources.values().all(|source| source.text.is_none()));
        assert!(!run.read("export -f jdump").contains("local s"));
    }
}

#[test]
fn a_flush_is_traced_to_the_limit_that_caused_it() {
    for (options, cause) in [
        (["-Omaxtrace=40", "-Omaxmcode=4096"], "maxtrace"),
        (["-Omaxtrace=4000", "-Omaxmcode=128"], "maxmcode"),
    ] {
        for luajit in LuaJit::all() {
            let run =
                record(&[], luajit.command().args(options).arg(file("programs/many_loops.lua")));
            let causes: Vec<_> =
                run.profile.flushes.iter().map(|flush| flush.code.as_str()).collect();
            assert!(
                !causes.is_empty() && causes.iter().all(|found| *found == cause),
                "{}: {causes:?}",
                luajit.name
            );
        }
    }
}

#[test]
fn every_ir_instruction_knows_its_line_also_after_loop() {
    on_every_build(&[], "programs/three_lines.lua", |run| {
        let body = run.traces()[0].body.as_ref().unwrap();
        let line = |instruction: &IrInstruction| {
            run.profile.line(body.steps[instruction.step.unwrap() as usize].place)
        };
        assert!(body.ir.iter().all(|instruction| line(instruction).is_some()));
        let copies = body.ir.iter().skip_while(|instruction| instruction.opcode != "LOOP");
        let arithmetic =
            copies.filter(|copy| ["MUL", "SUB", "DIV"].contains(&copy.opcode.as_str()));
        let lines: Vec<_> =
            arithmetic.map(|copy| (copy.opcode.as_str(), line(copy).unwrap())).collect();
        assert_eq!(lines, [("MUL", 4), ("SUB", 5), ("DIV", 6)]);
    });
    sampled_on_every_build(&[], "programs/three_lines.lua", |run| {
        // The loop's body has no guard, and so only one snapshot.
        let on_division = |sample: &Sample, _: &[&str]| {
            crate::support::line(&run.profile, sample) == Some(Lines::single(6))
        };
        // To an emulator, it is one of six equal instructions.
        let least = if cfg!(target_arch = "aarch64") { 0.1 } else { 0.4 };
        assert!(time_share(&run.profile, on_division) > least);
        let located = |sample: &Sample, _: &[&str]| {
            sample.context.site.is_some_and(|site| site.offset.and(site.snapshot).is_some())
        };
        assert!(time_share(&run.profile, located) > 0.85);
    });
}

#[test]
fn functions_have_the_names_that_people_know() {
    on_every_build(&[], "programs/names.lua", |run| {
        let names: Vec<_> =
            run.profile.functions.values().map(|function| function.name.as_str()).collect();
        for expected in run.stdout.lines() {
            assert!(names.contains(&expected), "no {expected} in {names:?}");
        }
        assert_eq!(run.stdout.lines().count(), 13);
    });
}

#[test]
fn forks_and_child_processes_are_followed() {
    on_every_build(&[], "programs/family.lua", |run| {
        let profile = &run.profile;
        let busy_in = |name: &str| {
            let compiled = |sample: &&Sample| {
                sample.context.state == State::Compiled
                    && names(profile, sample).ends_with(&[name, "spin"])
            };
            let thread = profile
                .samples
                .iter()
                .find(compiled)
                .unwrap_or_else(|| panic!("nothing in {name}"))
                .context
                .thread;
            profile.process_of(thread).pid
        };
        let pids = std::collections::BTreeSet::from(["parent", "forked", "executed"].map(busy_in));
        assert_eq!(pids.len(), 3);
        assert_eq!(
            profile.functions.values().filter(|function| function.name == "spin").count(),
            1
        );
    });
}

#[test]
fn a_killed_program_leaves_everything_up_to_the_kill() {
    for luajit in LuaJit::all() {
        let chunk =
            "for _ = 1, 200 do end local C = require('ffi') C.cdef('int raise(int);') C.C.raise(9)";
        let run = record(&[], luajit.command().args(["-e", chunk]));
        assert_eq!((run.status, run.traces().len()), (Some(137), 1), "{}", luajit.name);
    }
}

#[test]
fn the_labels_of_nameless_chunks_never_change() {
    let chunk = "local loop = loadstring('for _ = 1, 200 do end') loop() \
                 loadstring(string.dump(loop, true), '=?')()";
    let run = record(&[], LuaJit::debian().command().args(["-e", chunk]));
    let source = |trace: &Trace| run.profile.functions[trace.start.function].source.unwrap();
    let labels: Vec<_> =
        run.traces().into_iter().map(|trace| &run.profile.sources[source(trace)].name).collect();
    assert_eq!(labels, ["[string 2e5715]", "[bytecode cdbdc6]"]);
}
