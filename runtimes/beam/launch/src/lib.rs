//! The BEAM as a runtime of the command line: how its agent gets into a command or a running node.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod attach;
mod cookie;
mod dialect;
mod erl;
mod install;
mod process;
mod relay;
mod request;
mod symbols;
mod tuner;

use std::path::Path;

use vmscope_beam_decode::RUNTIME;
use vmscope_collect::{Attachment, Decoder, DropIn, Launch, Nodes, Runtime, RuntimeError};
use vmscope_model::Builder;

use crate::attach::Attached;

/// In the bundle.
const FOLDER: &str = "erlang";
/// Unlike `-s`, an expression needs no code path, works in a release, and can fail in silence.
const BOOT: &str = include_str!("boot.eval");

pub struct Beam;

impl Runtime for Beam {
    fn name(&self) -> &'static str {
        RUNTIME
    }

    fn title(&self) -> &'static str {
        "Erlang/OTP 25 and later"
    }

    fn decoder(&self) -> Option<Box<dyn Decoder>> {
        Some(Box::new(symbols::decoder()))
    }

    fn dialect(&self) -> Option<&'static dyn vmscope_model::Dialect> {
        Some(&dialect::BeamDialect)
    }

    fn tuner(&self) -> Option<&'static dyn vmscope_collect::Tuner> {
        Some(&tuner::BeamTuner)
    }

    fn waiting_option(&self) -> Option<&'static str> {
        Some("--wall")
    }

    fn prepare(&self, launch: &mut Launch<'_>) -> Result<(), RuntimeError> {
        launch.set("VMSCOPE_BEAM", request::encode_for_launch(launch.request)?.text);
        launch.set("VMSCOPE_BEAM_LAUNCH", launch.files.join(FOLDER));
        // The dashes keep the command's first words from being read as part of the expression.
        let flags = format!("-eval '{}' --", BOOT.trim());
        if !launch.get("ERL_AFLAGS").is_some_and(|set| set.to_string_lossy().contains(&flags)) {
            launch.prepend("ERL_AFLAGS", flags, " ");
        }
        Ok(())
    }

    fn explain_absence(&self, program: &Path) -> Option<String> {
        let name = program.file_name()?.to_str()?;
        ["erl", "escript", "rebar3", "elixir", "iex", "mix"].contains(&name).then(|| {
            format!(
                "{name} started no VM, or one that ERL_AFLAGS did not reach or that did not boot"
            )
        })
    }

    fn redact(&self, command: &mut [String]) {
        cookie::redact(command);
    }

    fn is_node(&self, pid: u32) -> bool {
        process::is_emulator(pid)
    }

    fn attach(&self, nodes: &Nodes<'_>) -> Option<Result<Box<dyn Attachment>, RuntimeError>> {
        let start = |request| Attached::start(nodes, request);
        Some(request::encode(nodes.request).and_then(start).map(|it| Box::new(it) as _))
    }

    fn heap_of_nodes(
        &self,
        nodes: &Nodes<'_>,
        out: &mut Builder,
    ) -> Option<Result<(), RuntimeError>> {
        let attached = Attached::start(nodes, request::encode_inventory(nodes.request));
        Some(attached.and_then(|attached| attached.await_inventories(out)))
    }

    fn drop_in(&self) -> Option<DropIn> {
        Some(DropIn { name: FOLDER, usage: install::usage })
    }
}

fn error(message: impl Into<String>, help: impl Into<String>) -> RuntimeError {
    RuntimeError { message: message.into(), help: help.into() }
}
