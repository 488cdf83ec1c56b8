use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use vmscope_analysis::{
    Filter, FilterError, Grouping, Regex, default_metric, name_waits, set_idle_apart,
};
use vmscope_model::{Dialect, Finding, Metric, MetricId, Profile};
use vmscope_recording::Bodies;
use vmscope_report::text::{shortened, units};
use vmscope_report::{Report, Sort};

use super::file::{name_of, read_profile};
use super::progress::Progress;
use crate::error::{Help, fail};
use crate::runtimes;

/// How many of a recording's pids or spans an error lists.
const LISTED: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Keep only the stacks with a function whose name or path matches
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    focus: Option<Regex>,

    /// Drop the stacks with a function whose name or path matches
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    ignore: Option<Regex>,

    /// Keep only this process; may be repeated
    #[arg(long, value_name = "PID")]
    process: Vec<u32>,

    /// Keep only the threads, such as BEAM processes, whose name, label, kind or application matches
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    thread: Option<Regex>,

    /// Keep only what was done inside the requests, zones or captured calls whose name matches
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    span: Option<Regex>,

    /// Drop what came before this time of the recording, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = crate::duration::parse)]
    from: Option<Duration>,

    /// Drop what came from this time on
    #[arg(long, value_name = "TIME", value_parser = crate::duration::parse)]
    to: Option<Duration>,

    /// What to rank by, such as waited, allocated, live or calls [default: time]
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,

    /// Add up by function, file, folder, module, application or library, or by the kind of thread
    #[arg(long, value_enum, default_value_t, value_name = "WHAT")]
    group_by: GroupBy,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum GroupBy {
    #[default]
    Function,
    File,
    Dir,
    Module,
    App,
    Library,
    Kind,
}

#[derive(Clone, Copy)]
pub enum Findings {
    Wanted,
    Skipped,
}

/// The part of a profile that the filters leave.
pub struct Loaded {
    pub path: PathBuf,
    pub profile: Profile,
    /// `None` if the profile has no metric at all.
    pub metric: Option<MetricId>,
    pub findings: Vec<Finding>,
}

impl Loaded {
    pub fn report<'a>(&'a self, dialects: &'a [&'a dyn Dialect]) -> Report<'a> {
        let Self { profile, metric, findings, .. } = self;
        Report { profile, findings, dialects, metric: *metric, top: None, sort: Sort::Own }
    }
}

impl Filters {
    pub fn load(&self, path: &Path, bodies: Bodies, findings: Findings) -> Result<Loaded> {
        self.apply(path, read_profile(path, bodies)?, findings)
    }

    pub fn apply(&self, path: &Path, mut profile: Profile, findings: Findings) -> Result<Loaded> {
        let _progress = Progress::start("Analysing", None);
        set_idle_apart(&mut profile);
        let metric = self.metric(path, &profile)?;
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let filter = Filter {
            focus: self.focus.clone(),
            ignore: self.ignore.clone(),
            thread: self.thread.clone(),
            span: self.span.clone(),
            pids: self.process.clone(),
            from_ns: self.from.map(nanoseconds),
            to_ns: self.to.map(nanoseconds),
        };
        let grouping = match self.group_by {
            GroupBy::Function => Grouping::Function,
            GroupBy::File => Grouping::File,
            GroupBy::Dir => Grouping::Folder,
            GroupBy::Module => Grouping::Module,
            GroupBy::App => Grouping::Application,
            GroupBy::Library => Grouping::Library,
            GroupBy::Kind => Grouping::Kind,
        };
        let mut profile = filter.apply(profile).or_else(|error| explain(path, error))?;
        // Rules need to see functions, which grouping takes out of the stacks.
        let findings = match findings {
            Findings::Wanted => vmscope_advice::findings(&profile, &runtimes::dialects()),
            Findings::Skipped => Vec::new(),
        };
        if grouping != Grouping::Function {
            name_waits(&mut profile, &runtimes::dialects());
        }
        let profile = grouping.apply(profile).or_else(|error| explain(path, error))?;
        Ok(Loaded { path: path.into(), profile, metric, findings })
    }

    fn metric(&self, path: &Path, profile: &Profile) -> Result<Option<MetricId>> {
        let Some(name) = &self.metric else {
            return Ok(default_metric(profile));
        };
        if let Some(metric) = profile.metric(name) {
            return Ok(Some(metric));
        }
        let known: Vec<_> = profile.metrics.values().map(|metric| metric.name.as_str()).collect();
        let mut help = match known.as_slice() {
            [] => "it has none at all".to_owned(),
            known => format!("choose one of: {}", known.join(", ")),
        };
        help += match name.as_str() {
            _ if name.starts_with("alloc") && !known.contains(&"allocated") => {
                "; or record again with --alloc"
            }
            Metric::WAITED => "; or record again with --wall",
            Metric::LIVE => "; or record again with --heap",
            Metric::RETAINED => "; or take a census with `vmscope heap`",
            _ => "",
        };
        fail(format!("{} has no metric called {name}", name_of(path)), help)
    }
}

pub fn explain(path: &Path, error: FilterError) -> Result<Profile> {
    let help = match &error {
        FilterError::NoSuchProcess { known, .. } if known.is_empty() => {
            "leave out --process".into()
        }
        FilterError::NoSuchProcess { known, .. } => format!("its pids are {}", listed(known)),
        FilterError::NoSuchSpan { known, .. } if known.is_empty() => {
            "it has none at all; record with --wall for requests and zones, or with --capture"
                .into()
        }
        FilterError::NoSuchSpan { known, .. } => format!("its spans are {}", listed(known)),
        FilterError::NoTimes => "leave out --from and --to".into(),
        FilterError::EmptyRange { duration_ns } => {
            let duration = units::time(*duration_ns as f64);
            format!("times count from the start, and the recording lasts {duration}")
        }
        FilterError::Lacks(_) => "leave out --group-by".into(),
    };
    Err(error).with_context(|| format!("cannot filter {}", name_of(path))).help(help)
}

fn listed(items: &[impl ToString]) -> String {
    let words: Vec<_> =
        items.iter().take(LISTED).map(|it| shortened(&it.to_string(), 60)).collect();
    words.join(", ") + if items.len() > LISTED { ", and more" } else { "" }
}
