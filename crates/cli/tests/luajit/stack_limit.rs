//! Programs that fill a Lua stack, on which older builds also run the agent's listeners.

use vmscope_testkit::{LuaJit, stdout};

use crate::support::*;

#[test]
fn a_stack_overflow_in_compiled_code_stays_an_error() {
    on_every_build(&[], "programs/overflows.lua", |run| assert_eq!(run.stdout, "survived\n"));
}

#[test]
fn an_event_may_itself_grow_the_stack_to_its_full_size() {
    on_every_build(&[], "programs/grows_in_event.lua", |run| assert_eq!(run.stdout, "survived\n"));
}

#[test]
fn the_jit_can_work_in_the_last_frames_of_a_stack() {
    let cases: [(&str, &[&str]); 4] =
        [("handler", &[]), ("handler", &["--alloc"]), ("main", &[]), ("coroutine", &[])];
    for luajit in LuaJit::all() {
        for (place, options) in cases {
            let mut command = luajit.command();
            command.arg(file("programs/near_the_limit.lua")).arg(place);
            assert_eq!(stdout(&mut command), "survived\n");
            let run = record(options, &command);
            let outcome = (run.status, run.stdout.as_str(), run.stderr.as_str());
            assert_eq!(outcome, (Some(0), "survived\n", ""), "{place} on {}", luajit.name);
            let shares_stack = ["luajit-debian", "luajit", "luajit2"].contains(&luajit.name);
            assert_eq!(run.warns("exits-incomplete"), shares_stack, "{place} on {}", luajit.name);
        }
    }
}

#[test]
fn a_hosts_allocator_keeps_its_data() {
    for luajit in LuaJit::all() {
        let scripts = ["programs/host_allocator.lua", "programs/near_the_limit.lua"].map(file);
        let run = record(&["--alloc"], luajit.command().args(scripts));
        assert_eq!((run.status, run.stdout.as_str()), (Some(0), "survived\n"), "{}", run.stderr);
    }
}

#[test]
fn traces_are_right_while_a_stack_is_full_and_heard_once_it_has_shrunk() {
    sampled_on_every_build(&[], "programs/after_overflow.lua", |run| {
        let profile = &run.profile;
        let start = |trace: &vmscope_model::Trace| &profile.functions[trace.start.function].name;
        let sites = profile.samples.iter().filter_map(|sample| sample.context.site);
        let sampled: Vec<_> = sites.map(|site| start(&profile.traces[site.trace])).collect();
        assert!(sampled.iter().filter(|name| **name == "unheard").count() * 2 > sampled.len());
    });
    on_every_build(&[], "programs/after_overflow.lua", |run| {
        let (profile, last) = (&run.profile, *run.traces().last().unwrap());
        assert_eq!(profile.functions[last.start.function].name, "after");
        assert_eq!(opcodes(profile, &last.body.as_ref().unwrap().steps), ["MULVN", "FORL"]);
    });
}
