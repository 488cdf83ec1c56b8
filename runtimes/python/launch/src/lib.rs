//! Zexus as a runtime of the command line: how the Python module gets into a command.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

use vmscope_collect::{DropIn, Launch, Runtime, RuntimeError};
use vmscope_model::Mode;

const LEVEL_VARIABLE: &str = "VMSCOPE_LEVEL";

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
        // Every other VM that uses the SDK reads this too.
        if launch.get(LEVEL_VARIABLE).is_none_or(|level| level.is_empty()) {
            let is_exact = launch.request.mode == Mode::Exact;
            launch.set(LEVEL_VARIABLE, if is_exact { "full" } else { "timing" });
        }
        Ok(())
    }

    fn drop_in(&self) -> Option<DropIn> {
        let usage = |folder: &std::path::Path| {
            format!("To import vmscope, add {} to PYTHONPATH.", folder.display())
        };
        Some(DropIn { name: "python", usage })
    }
}
