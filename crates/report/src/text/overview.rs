//! What was recorded, how, and how far it can be trusted.

use vmscope_analysis::IDLE;
use vmscope_model::*;

use super::page::{ALERT, BOLD, PLAIN, Page, shortened};
use super::{DEFAULT_ROWS, Scale, units};
use crate::Report;

/// With fewer samples, a share of a half is uncertain by more than ten points.
const FEW_SAMPLES: u64 = 100;

pub fn write(page: &mut Page, report: &Report<'_>, scale: Option<Scale<'_>>) {
    let profile = report.profile;
    page.line(&[(BOLD, &title(profile))]);
    let mut setting = distinct(profile.processes.values().map(runtime).collect());
    if profile.duration_ns > 0 && !report.is_census() {
        setting.push(format!("recorded for {}", units::time(profile.duration_ns as f64)));
    }
    setting.extend(profile.run.labels.iter().map(|(key, value)| format!("{key}={value}")));
    setting.retain(|part| !part.is_empty());
    page.paragraph((PLAIN, ""), PLAIN, &setting.join(", "));

    let others = profile.metrics.iter().filter(|(id, _)| Some(*id) != report.metric);
    let others = others.map(|(id, _)| Scale::new(profile, id)).filter(|it| it.whole.amount > 0.0);
    page.line(&[(PLAIN, &measured(profile, scale))]);
    for other in others {
        page.line(&[(PLAIN, &measured(profile, Some(other)))]);
    }
    if report.is_census() {
        census_facts(profile).iter().take(report.rows()).for_each(|it| page.line(&[(PLAIN, it)]));
    }
    let mut warnings = warnings(profile, scale);
    limit_warnings(&mut warnings, report.rows().max(DEFAULT_ROWS), "--top shows");
    for warning in warnings {
        page.paragraph((ALERT, "warning: "), PLAIN, &warning);
    }
}

/// The settings of a census say how it went, such as for how long the process was paused.
pub fn census_facts(profile: &Profile) -> Vec<String> {
    // A process that was merged from several has the settings of only one.
    if profile.inventories.len() > profile.processes.len() {
        return Vec::new();
    }
    let settings = profile.processes.values().flat_map(|process| {
        let pid = process.pid.filter(|_| profile.processes.len() > 1);
        let of = pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
        let settings = process.settings.iter().filter(|(key, _)| key != Process::ARCHITECTURE);
        settings.map(move |(key, value)| format!("{key}{of}: {value}"))
    });
    settings.collect()
}

pub fn title(profile: &Profile) -> String {
    match profile.run.command.as_slice() {
        [] => units::counted(profile.processes.len() as u64, "process"),
        command => shortened(&command.join(" "), 200),
    }
}

/// `LuaJIT 2.1.0`, where the version names the runtime, else both.
pub fn runtime(process: &Process) -> String {
    match process.version.to_lowercase().contains(&process.runtime.to_lowercase()) {
        true => process.version.clone(),
        false => format!("{} {}", process.runtime, process.version).trim().into(),
    }
}

/// `1.20 s of CPU time (1,200 samples)`
pub fn measured(profile: &Profile, scale: Option<Scale<'_>>) -> String {
    let Some(scale @ Scale { metric, whole }) = scale else {
        return "no samples".into();
    };
    let amount = scale.amount(whole);
    let what = match (metric.name.as_str(), metric.unit.as_str(), profile.run.clock) {
        (Metric::TIME, "ns", Clock::Cpu) => format!("{amount} of CPU time"),
        (Metric::TIME, "ns", Clock::Wall) => format!("{amount} of wall-clock time"),
        (IDLE, "ns", _) => format!("{amount} waited by idle servers"),
        (Metric::QUICK, "ns", _) => format!("{amount} in calls that were not slow"),
        (Metric::LIVE, "bytes", _) => format!("{amount} live at the end"),
        (name @ (Metric::CALLS | "instructions" | "samples"), "count", _) if amount == "1" => {
            format!("1 {}", name.trim_end_matches('s'))
        }
        (name, "ns" | "bytes" | "count", _) => format!("{amount} {name}"),
        (name, unit, _) if unit.is_empty() || unit == name => format!("{amount} {name} in all"),
        (name, unit, _) => format!("{amount} {unit} of {name}"),
    };
    match metric.method {
        Method::Sampled if whole.count > 0 => {
            format!("{what} ({})", units::counted(whole.count, "sample"))
        }
        method => format!("{what} ({})", method.name()),
    }
}

pub fn warnings(profile: &Profile, scale: Option<Scale<'_>>) -> Vec<String> {
    let mut given: Vec<_> = profile.warnings.iter().collect();
    // The closing summary has room for only a few.
    given.order_by_key(|warning| !["crashed", "killed"].contains(&warning.code.as_str()));
    let mut warnings: Vec<_> = given.into_iter().map(|it| it.message.clone()).collect();
    let is_said = |code: &str| profile.warnings.iter().any(|warning| warning.code == code);
    if profile.lost_samples > 0 && !is_said("lost-samples") {
        warnings.push(format!("Lost {}.", units::counted(profile.lost_samples, "sample")));
    }
    let sampled =
        scale.filter(|it| it.metric.method == Method::Sampled && it.metric.name != Metric::LIVE);
    let is_rough = sampled.is_some_and(|scale| (1..FEW_SAMPLES).contains(&scale.whole.count));
    if is_rough && profile.run.rate_hz.is_some() {
        warnings.push(
            "So few samples give only rough shares. Record for longer, or raise --rate.".into(),
        );
    }
    warnings
}

/// The last one that is kept says where the others are.
pub fn limit_warnings(warnings: &mut Vec<String>, most: usize, elsewhere: &str) {
    if warnings.len() > most {
        let more = warnings.drain(most..).count();
        warnings[most - 1] += &format!(" ({elsewhere} {more} more.)");
    }
}
