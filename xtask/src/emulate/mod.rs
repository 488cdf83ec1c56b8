//! Builds for aarch64, and runs the result on an arm64 kernel under QEMU.

mod guest;
mod newer_otp;
mod tools;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use vmscope_testkit::tool;

pub use self::guest::run as in_guest;
use crate::ports::glibc;
use crate::{install, shell};

pub const TARGET: &str = "aarch64-unknown-linux-gnu";

struct Suite {
    targets: &'static str,
    /// Parts of the names of tests. None means all.
    only: &'static str,
    except: &'static str,
}

/// Emulation is twenty times slower, so these are the tests that reach each piece of aarch64's code.
#[rustfmt::skip]
const SUITES: &[(&str, Suite)] = &[
    ("machine", Suite {
        targets: "-p vmscope-target -p vmscope-agent -p vmscope-tracer -p vmscope-modules -p vmscope-journal -p vmscope-sdk --tests",
        only: "",
        except: "",
    }),
    ("luajit", Suite {
        targets: "-p vmscope --test luajit",
        only: "activities:: attach:: c_hosts:: coexistence:: detaching:: events:: exact::a_small exact::counting hosts::nginx_w \
            hosts::wrk jdump:: memory::census memory::pausing what_is_let_go the_tables_have looms_faults an_interpreters_helper \
            native::frames native::waiting refusals:: samples::alloc samples::phases spans::calls::every spans::requests::each \
            spans::waits::susp a_stack_overflow the_jit_can_work",
        // The system lacks the first five. The others take minutes, or need a real processor's speed.
        except: "neovim tarantool without_gc64 musl go_can has_moved time_in_a_built_in",
    }),
    ("findings", Suite {
        targets: "-p vmscope --test advice",
        only: "rules::branch_explosion rules::closure_in_loop rules::escaping_table rules::a_flush_loop rules::a_healthy \
            rules::mixed_types rules::rare_branch_first rules::stale_blacklist rules::stitch rules::string_append \
            rules::tail_call_to_builtin",
        except: "",
    }),
    ("beam", Suite {
        targets: "-p vmscope --test beam --test beam_exact",
        only: "builtins:: erl_behaves a_census_names a_recording_has_the_size native::native_frames native::the_vms \
            a_node_is_found shares_agree waits::each_kind calls_are_counted eflambe_has_its_formats",
        except: "",
    }),
];

pub fn run(names: &[&str]) -> Result<()> {
    shell::each(SUITES, names, |suite| {
        let mut test = cargo(&["test", "--release", "--no-fail-fast"])?;
        test.args(suite.targets.split(' ')).arg("--").args(suite.only.split_whitespace());
        shell::run(test.args(suite.except.split_whitespace().flat_map(|name| ["--skip", name])))
    })
}

/// The crates that have code of their own for aarch64. None of them needs a C compiler.
#[rustfmt::skip]
const PORTED: &[&str] = &["target", "agent", "tracer", "luajit-vm", "luajit-agent", "beam-agent"];

pub fn lint() -> Result<()> {
    let mut clippy = cargo_without_linker(&["clippy"])?;
    clippy.args(PORTED.iter().map(|name| format!("--package=vmscope-{name}")));
    shell::run(clippy.args(["--", "-Dwarnings"]))
}

/// Runs its arguments in a system that may write this folder.
pub fn command_with(folder: &Path) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["emulate", "run"]).env(guest::EXTRA_FOLDER, folder);
    Ok(command)
}

/// Enough for `check` and `clippy`, of crates without C. It is not the compiler that built xtask,
/// so it has a target folder of its own.
fn cargo_without_linker(arguments: &[&str]) -> Result<Command> {
    install::run(&["rust-aarch64"])?;
    let mut cargo = tool("rust-aarch64").command("cargo");
    shell::forget_package(&mut cargo);
    cargo.env_remove("CARGO").env_remove("RUSTC").env_remove("LD_LIBRARY_PATH");
    cargo.env("CARGO_BUILD_TARGET", TARGET).env("CARGO_BUILD_TARGET_DIR", target_folder());
    cargo.env_remove("CARGO_TARGET_DIR").env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "cc");
    cargo.args(arguments);
    Ok(cargo)
}

/// Each program that it runs gets a newly booted system.
pub fn cargo(arguments: &[&str]) -> Result<Command> {
    install::run(&["gcc-aarch64"])?;
    let (mut cargo, key) = (cargo_without_linker(arguments)?, TARGET.replace('-', "_"));
    let of_target = |name| format!("CARGO_TARGET_{}_{name}", key.to_uppercase());
    cargo.env(of_target("LINKER"), tool("gcc-aarch64").file);
    cargo.env(of_target("RUNNER"), format!("{} emulate run", env::current_exe()?.display()));
    glibc::use_oldest(&mut cargo, TARGET)?;
    cargo.env(guest::TARGET_FOLDER, shell::target_folder());
    Ok(cargo)
}

pub fn target_folder() -> PathBuf {
    let outer = env::var_os(guest::TARGET_FOLDER).map_or_else(shell::target_folder, Into::into);
    outer.join("aarch64")
}
