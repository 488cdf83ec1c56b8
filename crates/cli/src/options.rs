//! The options of `record` and `heap`.

use std::path::PathBuf;
use std::time::Duration;

use crate::duration;
use crate::target::Target;

/// Run a command, or attach to what is running, and save where the time goes
#[derive(clap::Args)]
#[command(override_usage = "vmscope record [OPTIONS] -- COMMAND [ARG]...
       vmscope record [OPTIONS] SCRIPT.lua [ARG]...
       vmscope record [OPTIONS] --pid PID
       vmscope record [OPTIONS] --node NAME@HOST")]
pub struct Options {
    /// The file to write, or its folder [default: NAME-DATE-TIME.vmscope]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Replace the file if it exists
    #[arg(long)]
    pub force: bool,

    /// Stop and save after this long; a command goes on, and vmscope waits for it
    #[arg(short, long, value_name = "TIME", value_parser = duration::parse_positive)]
    pub duration: Option<Duration>,

    #[command(flatten)]
    pub target: Target,

    /// Also sample memory allocations
    #[arg(long)]
    pub alloc: bool,

    /// Also find the memory that stays, by the stack that allocated it
    #[arg(long)]
    pub heap: bool,

    /// Count the exits that have a side trace too, by patching the JIT's machine code
    #[arg(long)]
    pub count_exits: bool,

    /// Keep the listings of traces without a sample, even of thousands in a second
    #[arg(long)]
    pub all_traces: bool,

    /// Take samples only, and put no listener into the JIT: no aborts, flushes or exits
    #[arg(long, conflicts_with_all = ["count_exits", "all_traces"])]
    pub no_jit_log: bool,

    /// Leave the program's source text out of the recording
    #[arg(long)]
    pub no_source: bool,

    /// Open the HTML report when done
    #[arg(long)]
    pub open: bool,

    /// Print nothing but errors
    #[arg(short, long)]
    pub quiet: bool,

    /// Start with sampling off; SIGUSR1 to vmscope opens and closes a window, and each is a file
    #[arg(long, help_heading = "Servers")]
    pub paused: bool,

    /// Write a recording of its own for each period of this length
    #[arg(long, value_name = "TIME", value_parser = duration::parse_positive)]
    #[arg(help_heading = "Servers")]
    pub every: Option<Duration>,

    /// Delete all but the last N periods
    #[arg(long, value_name = "N", requires = "every", help_heading = "Servers")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub keep: Option<u32>,

    /// Send each finished recording to this Grafana Pyroscope server; what fails stays on disk
    ///
    /// Credentials come from PYROSCOPE_BASIC_AUTH_USER and PYROSCOPE_BASIC_AUTH_PASSWORD, or from
    /// PYROSCOPE_AUTH_TOKEN, and the tenant from PYROSCOPE_TENANT_ID.
    #[arg(long, value_name = "URL", help_heading = "Servers")]
    pub push: Option<String>,

    /// Store a label in the recording; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label, help_heading = "Servers")]
    pub label: Vec<(String, String)>,
}

/// Take a census of a running VM's memory, and save who holds the bytes
#[derive(clap::Args)]
#[command(override_usage = "vmscope heap [OPTIONS] --pid PID
       vmscope heap [OPTIONS] --node NAME@HOST")]
#[command(group = clap::ArgGroup::new("running").args(["pid", "node"]).required(true))]
pub struct CensusOptions {
    /// A running process, with its descendants; may be repeated
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pub pid: Vec<u32>,

    /// A running node; may be repeated
    #[arg(long, value_name = "NAME@HOST")]
    pub node: Vec<String>,

    /// Also the nodes that those are connected to
    #[arg(long)]
    pub cluster: bool,

    /// The file to write, or its folder [default: NAME-heap-DATE-TIME.vmscope]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Replace the file if it exists
    #[arg(long)]
    pub force: bool,

    /// Leave the keys of tables out of the paths, since they may be the program's data
    #[arg(long)]
    pub no_keys: bool,

    /// Store a label in the recording; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    pub label: Vec<(String, String)>,

    /// Open the HTML report when done
    #[arg(long)]
    pub open: bool,

    /// Print nothing but errors
    #[arg(short, long)]
    pub quiet: bool,
}

pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let label = text.split_once('=').filter(|(key, _)| !key.is_empty());
    label.map(|(key, value)| (key.into(), value.into())).ok_or("write it as in region=eu")
}
