//! Zexus as a runtime of the command line: how the Python module gets into a command.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

use vmscope_collect::{DropIn, Launch, Runtime, RuntimeError};

pub struct Zexus;

impl Runtime for Zexus {
    fn name(&self) -> &'static str {
        "zexus"
    }

    fn title(&self) -> &'static str {
        "Zexus"
    }

    fn prepare(&self, launch: &mut Launch<'_>) -> Result<(), RuntimeError> {
        launch.prepend("PYTHONPATH", launch.files.join("python-startup"), ":");
        Ok(())
    }

    fn drop_in(&self) -> Option<DropIn> {
        let usage = |folder: &std::path::Path| {
            format!("To import vmscope, add {} to PYTHONPATH.", folder.display())
        };
        Some(DropIn { name: "python", usage })
    }
}
