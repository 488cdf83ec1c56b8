//! The options that `record` and `top` share: what to watch, and how.

use std::ffi::OsString;
use std::time::Duration;

use clap::ValueHint;
use vmscope_collect::{Capture, Request};
use vmscope_model::Mode;

use crate::{duration, runtimes};

/// A sample from outside stops its thread. The rate falls further where a stop is costly.
const RATE_FROM_OUTSIDE_HZ: u32 = 100;
const RATE_HZ: u32 = 1000;

#[derive(Default, clap::Args)]
#[command(group = clap::ArgGroup::new("running").args(["pid", "node"]))]
pub struct Target {
    /// A command that starts a supported VM, or a script and its arguments
    #[arg(
        trailing_var_arg = true,
        required_unless_present = "running",
        conflicts_with = "running",
        value_hint = ValueHint::CommandWithArguments
    )]
    pub command: Vec<OsString>,

    /// A running process to attach to, with its descendants; may be repeated
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pub pid: Vec<u32>,

    /// Take timer samples, or count every instruction or call
    #[arg(long, value_enum, default_value_t = ModeName::Sample)]
    mode: ModeName,

    /// Samples a second [default: 1000 at first and then fewer; 20 to 100 for LuaJIT with --pid]
    #[arg(short, long, value_name = "HZ")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rate: Option<u32>,

    /// Also measure waiting, and time each request and zone
    #[arg(long)]
    wall: bool,

    /// Also record the frames of C, C++ and Rust code
    #[arg(long)]
    native: bool,

    /// A running node to attach to; may be repeated
    #[arg(long, value_name = "NAME@HOST", help_heading = "Nodes and calls")]
    pub node: Vec<String>,

    /// Also attach to the nodes that those are connected to
    #[arg(
        long,
        requires = "running",
        conflicts_with = "command",
        help_heading = "Nodes and calls"
    )]
    pub cluster: bool,

    /// Record only the calls of this function: M:F/A, or a path in Lua such as love.update
    #[arg(long, value_name = "NAME", help_heading = "Nodes and calls")]
    capture: Option<String>,

    /// Stop after this many captured calls
    #[arg(long, value_name = "N", requires = "capture", help_heading = "Nodes and calls")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    calls: Option<u32>,

    /// Capture only the calls that take longer than this
    #[arg(long, value_name = "TIME", requires = "capture", help_heading = "Nodes and calls")]
    #[arg(value_parser = duration::parse)]
    slower_than: Option<Duration>,

    /// Trace only the modules that match; may be repeated
    #[arg(long, value_name = "GLOB", help_heading = "Nodes and calls")]
    modules: Vec<String>,

    /// With --mode exact, a node stops tracing above this many calls, returns and switches a second
    #[arg(long, value_name = "N", default_value_t = 500_000, help_heading = "Nodes and calls")]
    #[arg(requires = "running", conflicts_with_all = ["command", "capture"])]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    max_events: u64,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum ModeName {
    #[default]
    Sample,
    Exact,
}

impl Target {
    /// As `record` takes it with no options.
    pub fn of_command(command: Vec<OsString>) -> Self {
        Self { command, ..Self::default() }
    }

    pub fn request(&self) -> Request {
        let Self { calls, slower_than, .. } = *self;
        let capture = self.capture.clone().map(|function| Capture { function, calls, slower_than });
        let is_traced = capture.as_ref().is_some_and(|it| it.has_arity() || self.has_nodes());
        let exact = self.mode == ModeName::Exact || is_traced;
        let is_outside = self.command.is_empty() && !self.has_nodes();
        Request {
            mode: if exact { Mode::Exact } else { Mode::Sample },
            rate_hz: self.rate.unwrap_or(if is_outside { RATE_FROM_OUTSIDE_HZ } else { RATE_HZ }),
            is_rate_chosen: self.rate.is_some(),
            // A slow call may be one that waits.
            wall: self.wall || (capture.is_some() && !is_traced),
            native: self.native,
            keep_source: true,
            capture,
            modules: self.modules.clone(),
            max_events: self.traces_live_nodes().then_some(self.max_events),
            ..Request::default()
        }
    }

    pub fn has_nodes(&self) -> bool {
        !self.node.is_empty() || self.pid.iter().copied().any(runtimes::is_node)
    }

    fn traces_live_nodes(&self) -> bool {
        self.mode == ModeName::Exact && self.capture.is_none() && self.has_nodes()
    }

    /// What the user should know before it starts.
    #[cfg(can_record)]
    pub fn caution(&self) -> Option<String> {
        self.traces_live_nodes().then(|| {
            format!(
                "tracing every call can slow a busy node many times over. It stops by itself above \
                 {} trace events a second (--max-events); --modules and --capture cost less",
                vmscope_report::text::units::count(self.max_events)
            )
        })
    }
}

#[cfg(not(can_record))]
pub fn unsupported<T>() -> anyhow::Result<T> {
    use std::env::consts::{ARCH, OS};
    crate::error::fail(
        format!(
            "recording needs Linux on x86-64 or aarch64, and this vmscope is built for {ARCH} {OS}"
        ),
        "record there and read the file here; the SDK and `vmscope install erlang` work anywhere",
    )
}
