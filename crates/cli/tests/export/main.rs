//! `export`, read back by other people's programs, and pushing to Pyroscope.
#![cfg(can_record)]

#[expect(dead_code, reason = "only the sketch is needed here")]
#[path = "../reading/example.rs"]
mod example;
mod formats;
#[path = "../reading/gateway.rs"]
mod gateway;
mod ingestion;
mod made_up;
mod push;
mod readers;
#[expect(dead_code, reason = "only some of them are exported")]
#[path = "../reading/services.rs"]
mod services;
mod stand_in;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use vmscope_testkit::{command, stdout};

fn vmscope() -> Command {
    Command::new(env!("CARGO_BIN_EXE_vmscope"))
}

fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/export").join(name)
}
