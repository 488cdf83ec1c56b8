//! What to record, and the environment that a recorded command starts in.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use vmscope_model::Mode;

/// The options of `record` and `heap` that concern a VM.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub mode: Mode,
    pub rate_hz: u32,
    pub is_rate_chosen: bool,
    /// The shortest stretch of time that will be looked at on its own, as with `--every`.
    pub period: Option<Duration>,
    pub duration: Option<Duration>,
    pub wall: bool,
    pub alloc: bool,
    pub heap: bool,
    pub native: bool,
    pub count_exits: bool,
    pub all_traces: bool,
    pub no_jit_log: bool,
    /// False with `--no-source`.
    pub keep_source: bool,
    /// For `heap`: no path may have a key, or anything else that may be the program's data.
    pub no_keys: bool,
    /// Sampling starts switched off.
    pub paused: bool,
    pub capture: Option<Capture>,
    /// Globs that choose the modules to trace. Empty for all.
    pub modules: Vec<String>,
    /// The trace events a second at which a node stops tracing all of its processes.
    pub max_events: Option<u64>,
    /// Asks for a [`census`](crate::census) about once a second.
    pub census: bool,
}

impl Request {
    /// To which the rate may fall as samples add up.
    pub fn least_rate_hz(&self) -> u32 {
        const SAMPLES_PER_PERIOD: f64 = 1000.0;
        // The slowest spans have only their own samples to show.
        let least_hz = match (&self.capture, self.wall) {
            _ if self.is_rate_chosen => self.rate_hz,
            (Some(_), _) => self.rate_hz,
            (None, true) => 125,
            (None, false) => 16,
        };
        let period_hz = self.period.map_or(0.0, |it| SAMPLES_PER_PERIOD / it.as_secs_f64());
        least_hz.max(period_hz as u32).min(self.rate_hz)
    }
}

/// Record only calls of one function.
#[derive(Clone, Debug)]
pub struct Capture {
    /// As the user spelled it.
    pub function: String,
    pub calls: Option<u32>,
    pub slower_than: Option<Duration>,
}

impl Capture {
    /// Whether it is spelled with an arity, as on the BEAM. Its calls are then traced, not sampled.
    pub fn has_arity(&self) -> bool {
        self.function.rsplit_once('/').is_some_and(|(_, arity)| arity.parse::<u32>().is_ok())
    }
}

/// A command about to be started, whose environment each runtime may add to.
pub struct Launch<'a> {
    pub request: &'a Request,
    /// Where the bundled files are unpacked. The path has no space or colon.
    pub files: &'a Path,
    changes: BTreeMap<OsString, OsString>,
}

impl<'a> Launch<'a> {
    pub fn new(request: &'a Request, files: &'a Path) -> Self {
        Self { request, files, changes: BTreeMap::new() }
    }

    /// The value that the command would get as things stand.
    pub fn get(&self, name: &str) -> Option<OsString> {
        self.changes.get(OsStr::new(name)).cloned().or_else(|| std::env::var_os(name))
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.changes.insert(name.into(), value.into());
    }

    /// Puts an entry in front of those that a list such as `PATH` already has.
    pub fn prepend(&mut self, name: &str, entry: impl Into<OsString>, separator: &str) {
        let mut list = entry.into();
        if let Some(rest) = self.get(name).filter(|rest| !rest.is_empty()) {
            list.push(separator);
            list.push(rest);
        }
        self.set(name, list);
    }

    /// Has every process load this bundled library before any other, and in place of the copy
    /// that an enclosing recording has put there.
    pub fn preload(&mut self, library: &str) {
        if let Some(list) = self.get("LD_PRELOAD").as_deref().and_then(OsStr::to_str) {
            let others = list.split([':', ' ']).filter(|entry| !entry.ends_with(library));
            self.set("LD_PRELOAD", others.collect::<Vec<_>>().join(":"));
        }
        let folder = self.files_for_own_libc().unwrap_or_else(|| self.files.into());
        self.prepend("LD_PRELOAD", folder.join(library), ":");
    }

    /// A path to the files that only the loader of our own C library can follow. A library for
    /// glibc ends a musl program before `main`, but one that is not found is passed over.
    #[cfg(target_os = "linux")]
    fn files_for_own_libc(&self) -> Option<PathBuf> {
        use vmscope_target::spawn::{PLATFORM_TOKEN, platform_names};
        let is_linked = |name: &String| {
            let link = self.files.join(name);
            std::os::unix::fs::symlink(".", &link).is_ok() || link.is_dir()
        };
        let names = platform_names();
        (!names.is_empty() && names.iter().all(is_linked)).then(|| self.files.join(PLATFORM_TOKEN))
    }

    #[cfg(not(target_os = "linux"))]
    fn files_for_own_libc(&self) -> Option<PathBuf> {
        None
    }

    /// The file that a command's name stands for, as a shell would find it.
    pub fn find_program(&self, name: &OsStr) -> Option<PathBuf> {
        which::which_in(name, self.get("PATH"), std::env::current_dir().unwrap_or_default()).ok()
    }

    pub fn into_environment(self) -> BTreeMap<OsString, OsString> {
        self.changes
    }
}
