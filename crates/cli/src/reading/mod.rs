//! What the verbs that read a profile share.

mod browser;
mod comparison;
mod file;
mod filters;
mod input;
mod output;
mod progress;
mod rendering;

use std::io::{self, Write};
use std::path::Path;

use vmscope_advice::findings;
use vmscope_analysis::{default_metric, set_idle_apart};
use vmscope_recording::Bodies;
use vmscope_report::text;

pub use self::browser::open_page;
pub use self::comparison::{Comparison, require_distinct_inputs};
pub use self::file::{name_of, read_profile};
pub use self::filters::{Filters, Findings, Loaded};
pub use self::input::Input;
pub use self::output::{Readers, replace, write_to};
pub use self::rendering::{Format, Rendering, has_colour};
use crate::runtimes;

/// Prints the ten lines with which `record` ends.
pub fn print_summary(recording: &Path) -> anyhow::Result<()> {
    let mut profile = read_profile(recording, Bodies::Sampled)?;
    set_idle_apart(&mut profile);
    let dialects = runtimes::dialects();
    let (findings, metric) = (findings(&profile, &dialects), default_metric(&profile));
    let loaded = Loaded { path: recording.into(), profile, metric, findings };
    let colour = has_colour(&io::stderr());
    let summary = text::summary(&loaded.report(&dialects), &recording.to_string_lossy(), colour);
    // The recording is safe, whether or not anyone still listens.
    let _ = io::stderr().write_all(summary.as_bytes());
    Ok(())
}
