//! `frame;frame;frame WEIGHT`, a line for each distinct stack.

use std::io::{self, Write};

use vmscope_model::{FunctionId, MetricId, Profile};

use super::flame::{Flame, escape};
use super::numbers::Rounder;
use super::printable;
use crate::row;

pub fn write(profile: &Profile, metric: Option<MetricId>, out: &mut dyn Write) -> io::Result<()> {
    let unit = metric.map_or("", |id| &profile.metrics[id].unit);
    let mut rounder = Rounder::default();
    let label = |function| frame(profile, function, unit.is_empty());
    Flame::new(profile, metric, label).rows(0.0, |stack, weight| match unit {
        "ns" => match rounder.round(weight / 1e3) {
            0 => Ok(()),
            microseconds => writeln!(out, "{stack} {microseconds}"),
        },
        _ => writeln!(out, "{stack} {}", without_noise(weight)),
    })
}

/// Frames that were read from collapsed stacks go back as they came.
fn frame(profile: &Profile, function: FunctionId, is_imported: bool) -> String {
    let label = printable(&profile.label(function));
    let reads_back = row::frame_length(&label) == label.len() && !row::is_comment(&label);
    if is_imported && reads_back { label } else { escape(&label) }
}

/// 0.1 + 0.2 is written as 0.3.
fn without_noise(weight: f64) -> f64 {
    if weight.fract() == 0.0 { weight } else { format!("{weight:.13e}").parse().unwrap_or(weight) }
}
