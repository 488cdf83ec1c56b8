//! Whether the change that each of the BEAM's rules advises makes its programs faster.

use anyhow::Result;
use vmscope_testkit::{stdout, tool};

use super::harness::Bench;

const PROGRAMS: &str = "crates/cli/tests/beam/programs";

/// A rule, and the module and arguments of a program that takes `slow` or `fixed` after them.
const CURES: &[(&str, &[&str])] = &[
    ("list-append", &["append_accumulator"]),
    ("list-walk", &["length_in_guard"]),
    ("list-walk", &["shapes", "prices"]),
    ("ets-scan", &["ets_scan"]),
    ("regex-recompiled", &["regex_each_call"]),
    ("pattern-recompiled", &["shapes", "fields"]),
    ("pattern-recompiled", &["shapes", "flagged"]),
    ("binary-copy", &["binary_buffer_copy"]),
    ("term-copy", &["closure_copies_state"]),
    ("term-copy", &["shapes", "settings"]),
    ("selective-receive", &["selective_receive"]),
    ("server-bottleneck", &["server_for_reads"]),
    ("server-bottleneck", &["shapes", "renderer"]),
    ("persistent-term-update", &["persistent_term_updates"]),
    ("code-server", &["ensure_loaded_missing"]),
    ("forced-collection", &["forced_gc"]),
    ("process-collections", &["shapes", "sweeps"]),
    ("process-collections", &["shapes", "flooded"]),
];

pub fn run(bench: &Bench) -> Result<()> {
    let mut erlc = tool("otp28").command("erlc");
    erlc.arg("-o").arg(bench.scratch()).arg(format!("{PROGRAMS}/shapes.erl"));
    for file in std::fs::read_dir(format!("{PROGRAMS}/reported"))? {
        erlc.arg(file?.path());
    }
    stdout(&mut erlc);
    let erl = |arguments: &[&str]| {
        let mut erl = tool("otp28").command("erl");
        erl.arg("-noshell").arg("-pa").arg(bench.scratch());
        erl.args(arguments).args(["-s", "erlang", "halt"]);
        erl
    };
    for (rule, program) in CURES {
        let variant = |name| erl(&[&["-run", program[0], "main"], &program[1..], &[name]].concat());
        let comparison = bench.compare(&format!("{rule}: {}, OTP 28", program.join(" ")));
        comparison
            .command("as it was", variant("slow"))
            .command("cured", variant("fixed"))
            .run()?;
    }
    // This cure saves CPU time, and no wall time.
    let naps = ["-eval", "[timer:sleep(1) || _ <- lists:seq(1, 1000)]"];
    let calm = ["+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"];
    let comparison = bench.compare("scheduler-time: short sleeps, OTP 28");
    comparison
        .command("as it was", erl(&naps))
        .command("cured", erl(&[&calm[..], &naps].concat()))
        .run()
}
