//! OTP 25, sampled, traced and attached to.

use std::fs;

use anyhow::{Result, ensure};

use super::{System, otp};
use crate::shell;

const TESTS: &str = "crates/cli/tests/beam/programs";
const ERL: &str = "erl -noshell +sbwt none +sbwtdcpu none +sbwtdio none";
const NAMED: &str = "-sname musl@localhost -kernel inet_dist_use_interface '{127,0,0,1}'";

pub fn check(system: &System) -> Result<()> {
    otp::install(&system.0)?;
    compile(system)?;
    fs::write(system.0.place("etc/hosts")?, "127.0.0.1 localhost\n")?;

    let sampled = system.record(&format!("-- {ERL} -s stages main"))?;
    sampled.expect_printed_shares()?;
    sampled.expect_share("stages:compiled/", "stages:spin/1", 0.9)?;
    sampled.expect_share("stages:in_libc/", "binary:copy/1", 0.5)?;
    sampled.expect_share("stages:in_nif/", "zlib:deflate_nif/4", 0.6)?;
    sampled.expect_share("stages:collecting/", ";garbage_collect", 0.6)?;

    let native = system.record(&format!("--native -- {ERL} -s foreign main"))?;
    native.expect_share("foreign:spin/1", ";repeat [foreign.so];spin [foreign.so]", 0.9)?;
    native.expect_share("ld-musl-x86_64.so.1", "foreign:parse/1", 0.7)?;
    native.expect_share("foreign:spin/1", ";sched_thread_func [beam.smp];", 0.9)?;

    let exact =
        system.record(&format!("--mode exact -- {ERL} -eval 'lists:seq(1, 400), halt()'"))?;
    ensure!(exact.stacks.contains("lists:seq/2;lists:seq_loop/3"), "{}", exact.stacks);

    let node = format!("ERL_EPMD_ADDRESS=127.0.0.1 {ERL} {NAMED} -s stages serve");
    let attached = system.attach(&node, "--wall --alloc --heap")?;
    ensure!(attached.seconds(&["stages:spin/1"]) > 0.0, "{}", attached.stacks);
    ["waits", "heap"].into_iter().try_for_each(|list| attached.expect_rows(list))
}

fn compile(system: &System) -> Result<()> {
    let mut erlc = shell::program("otp25", "erlc")?;
    erlc.arg("-o").arg(system.0.place("work")?).arg("xtask/src/ports/on_musl/stages.erl");
    shell::run(erlc.arg(format!("{TESTS}/foreign.erl")))?;
    for (source, options) in [
        ("foreign.c", "-o foreign.so -I/usr/lib/erlang/usr/include"),
        ("plugin.c", "-o first.so -DWORK=first_work -DWORDS=64"),
        ("plugin.c", "-o second.so -DWORK=second_work -DWORDS=256"),
    ] {
        let mut compiler = system.compiler()?;
        compiler.args(["-shared", "-fPIC"]).arg(fs::canonicalize(format!("{TESTS}/{source}"))?);
        shell::run(compiler.args(options.split(' ')))?;
    }
    Ok(())
}
