use std::borrow::Cow;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use vmscope_analysis::{compilations, increases, without_native_frames};
use vmscope_recording::Bodies;
use vmscope_report::text::Outcome;

use crate::error::{fail, warn};
use crate::reading::{Comparison, Findings, Input, Loaded, name_of, require_distinct_inputs};

const GATE_FAILED: u8 = 1;

/// Fail if a profile does not pass the given gates, for CI
///
/// Each failure is a line `file:line: message` on standard output, and makes the exit status 1.
#[derive(clap::Args)]
pub struct Args {
    /// Fail if a finding has more than this share of the time
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_finding: Option<f64>,

    /// Fail unless this function, a name or FILE:LINE, runs as compiled code; may be repeated
    #[arg(long, value_name = "FUNCTION")]
    compiled: Vec<String>,

    /// The profile to hold this one against
    #[arg(long, value_name = "FILE", requires = "max_increase")]
    baseline: Option<PathBuf>,

    /// Fail if time has grown by more than this; with counted instructions, their counts and costs
    #[arg(long, value_name = "PERCENT", value_parser = percent, requires = "baseline")]
    max_increase: Option<f64>,

    #[command(flatten)]
    comparison: Comparison,

    #[command(flatten)]
    input: Input,
}

/// Gives a fraction.
fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    Ok(percent.ok_or("expected a percentage, such as 5 or 2.5%")? / 100.0)
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.max_finding.is_none() && args.compiled.is_empty() && args.baseline.is_none() {
        let help = "add --max-finding PERCENT, --compiled FUNCTION, or --baseline FILE --max-increase PERCENT";
        return fail("there is no gate to check", help);
    }
    if args.comparison.per.is_some() && args.baseline.is_none() {
        return fail(
            "--per compares with a baseline",
            "add --baseline FILE --max-increase PERCENT",
        );
    }
    require_distinct_inputs(args.input.file.iter().chain(&args.baseline).map(PathBuf::as_path))?;
    let bodies = if args.compiled.is_empty() { Bodies::Sampled } else { Bodies::All };
    let filters = &args.input.filters;
    let loaded = gated(args.input.load(bodies, Findings::Wanted)?)?;
    require_subject(&loaded)?;
    let load = |path: PathBuf| gated(filters.load(&path, Bodies::Sampled, Findings::Skipped)?);
    let baseline = args.baseline.map(load).transpose()?;
    let (profile, name) = (&loaded.profile, name_of(&loaded.path));

    let mut outcomes = Vec::new();
    if let Some(bound) = args.max_finding {
        let findings = loaded.findings.iter().filter(|it| vmscope_advice::is_fault(it));
        outcomes.extend(Outcome::of_findings(profile, &Vec::from_iter(findings.cloned()), bound));
    }
    for function in &args.compiled {
        let compilations = compilations(profile, function);
        if compilations.is_empty() {
            let help = "it may not have run; `vmscope report --top 100` shows names, and FILE:LINE works too";
            return fail(format!("{name} has no function {function}"), help);
        }
        outcomes.extend(compilations.iter().map(|it| Outcome::of_compilation(profile, it)));
    }
    // An outcome borrows from its profile, which a comparison changes.
    let mut lines: Vec<_> = outcomes.iter().map(|it| (it.passed, it.line(&name))).collect();
    if let Some((baseline, bound)) = baseline.zip(args.max_increase) {
        let (old, new) = (args.comparison.side(baseline)?, args.comparison.side(loaded)?);
        let diff = args.comparison.of(&old, &new)?;
        diff.caveats().iter().for_each(|caveat| warn(&caveat.message));
        let increases = increases(&diff, bound, filters.metric.is_some());
        if increases.is_empty() {
            return fail("neither profile has anything to compare", "record a longer run");
        }
        let outcomes = increases.iter().map(|it| Outcome::of_increase(&diff, it, bound));
        lines.extend(outcomes.map(|it| (it.passed, it.line(&name))));
    }

    // The exit status is the verdict, also where nobody reads the lines.
    for (passed, line) in &lines {
        let _ = if *passed {
            writeln!(io::stderr(), "{line}")
        } else {
            writeln!(io::stdout(), "{line}")
        };
    }
    Ok(if lines.iter().all(|(passed, _)| *passed) { ExitCode::SUCCESS } else { GATE_FAILED.into() })
}

/// Nothing at all would pass every gate, and is more likely a mistyped filter.
fn require_subject(Loaded { profile, path, .. }: &Loaded) -> Result<()> {
    let has_counts = profile.executions.iter().any(|execution| !execution.instructions.is_empty());
    let has_log = !profile.traces.is_empty() || !profile.aborts.is_empty();
    let is_left =
        !profile.threads.is_empty() && (!profile.samples.is_empty() || has_counts || has_log);
    if is_left || profile.warnings.iter().all(|warning| warning.code != "filtered") {
        return Ok(());
    }
    let help = "`vmscope report` shows the names that --focus, --ignore and --thread are tried on";
    fail(format!("the filters leave nothing of {} to check", name_of(path)), help)
}

/// Refuses part of a run, which could pass a gate that the whole would fail.
fn gated(loaded: Loaded) -> Result<Loaded> {
    let (profile, name) = (&loaded.profile, name_of(&loaded.path));
    profile.warnings.iter().for_each(|warning| warn(format_args!("{name}: {}", warning.message)));
    if !profile.complete {
        return fail(format!("{name} is not complete, so no gate can be trusted"), "record again");
    }
    if profile.threads.is_empty() && profile.warnings.iter().any(|it| it.code == "unsupported-vm") {
        return fail(format!("{name} has recorded no VM"), "record a supported one");
    }
    if profile.samples.is_empty() && profile.executions.is_empty() {
        warn(format_args!("{name} has no samples, so gates on time see nothing"));
    }
    // Gates are about the user's functions, whose own time native frames would take away.
    let profile = without_native_frames(Cow::Owned(loaded.profile)).into_owned();
    Ok(Loaded { profile, ..loaded })
}
