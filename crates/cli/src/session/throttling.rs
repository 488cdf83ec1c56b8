//! Whether a cgroup's CPU limit has kept a recorded process from running.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use vmscope_model::{Fact, Process, ProcessId};
use vmscope_report::text::units;

const ROOT: &str = "/sys/fs/cgroup";

#[derive(Default)]
pub struct Throttling {
    /// By pid.
    watched: HashMap<u32, Watched>,
}

struct Watched {
    id: Option<ProcessId>,
    /// Its cgroup and those above that have a limit, with their counts when it was first seen.
    groups: Vec<(PathBuf, Counts)>,
    told: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Counts {
    periods: u64,
    throttled_periods: u64,
    throttled_ns: u64,
}

impl Counts {
    fn parse(text: &str) -> Option<Self> {
        let field =
            |name| text.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok());
        Some(Self {
            periods: field("nr_periods ")?,
            throttled_periods: field("nr_throttled ")?,
            throttled_ns: field("throttled_time ")
                .or_else(|| Some(field("throttled_usec ")? * 1000))?,
        })
    }

    fn read(folder: &Path) -> Option<Self> {
        Self::parse(&std::fs::read_to_string(folder.join("cpu.stat")).ok()?)
    }
}

/// From `/proc/PID/cgroup`. The controller is in a hierarchy of version 1, or else in that of 2.
fn folder_in(membership: &str) -> Option<PathBuf> {
    let rows = || membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    let is_cpu = |(controllers, _): &(&str, &str)| controllers.split(',').any(|it| it == "cpu");
    let (controllers, path) =
        rows().find(is_cpu).or_else(|| rows().find(|(it, _)| it.is_empty()))?;
    // From another cgroup namespace, its groups cannot be reached.
    (!path.split('/').any(|name| name == ".."))
        .then(|| Path::new(ROOT).join(controllers).join(path))
}

fn limit_in_cores(folder: &Path) -> Option<f64> {
    let read = |name| std::fs::read_to_string(folder.join(name)).ok();
    let text = read("cpu.max")
        .or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
    let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
    Some(numbers.next()?? as f64 / numbers.next()?? as f64)
}

impl Watched {
    fn new(pid: u32) -> Self {
        let membership = std::fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        let own = folder_in(&membership).unwrap_or_default();
        let limited =
            own.ancestors().filter(|it| it.starts_with(ROOT) && limit_in_cores(it).is_some());
        let groups = limited.filter_map(|it| Some((it.into(), Counts::read(it)?))).collect();
        Self { id: None, groups, told: None }
    }

    /// About the group that was throttled longest, if any was.
    fn describe(&self) -> Option<String> {
        let since = self.groups.iter().filter_map(|(folder, first)| {
            let now = Counts::read(folder)?;
            let throttled_ns =
                now.throttled_ns.checked_sub(first.throttled_ns).filter(|it| *it > 0)?;
            let hits = now.throttled_periods.checked_sub(first.throttled_periods)?;
            Some((throttled_ns, hits, now.periods.checked_sub(first.periods)?, folder))
        });
        let (throttled_ns, hits, periods, folder) = since.max()?;
        Some(format!(
            "The cgroup {} has hit its limit of {} cores in {hits} of {periods} periods since the \
             recording began, and was throttled for {}, summed over its CPUs.",
            folder.display(),
            limit_in_cores(folder)?,
            units::time(throttled_ns as f64),
        ))
    }
}

impl Throttling {
    pub fn watch(&mut self, pids: impl Iterator<Item = u32>) {
        pids.for_each(|pid| _ = self.watched.entry(pid).or_insert_with(|| Watched::new(pid)));
    }

    /// Adds to a batch of facts what there is to say of the processes that they, or earlier ones, define.
    pub fn complete(&mut self, facts: &mut Vec<Fact>) {
        for fact in facts.iter() {
            if let Fact::Process(id, Process { pid: Some(pid), .. }) = fact {
                self.watched.entry(*pid).and_modify(|watched| watched.id = Some(*id));
            }
        }
        self.watched.retain(|pid, watched| {
            let news = watched.describe().filter(|it| watched.told.as_ref() != Some(it));
            if let Some((process, value)) = watched.id.zip(news) {
                watched.told = Some(value.clone());
                facts.push(Fact::Setting { process, key: "cgroup throttling".into(), value });
            }
            Path::new(&format!("/proc/{pid}")).exists()
        });
    }
}

#[test]
fn both_versions_of_cgroups_are_read() {
    let old = "4:cpuset:/a\n3:cpu,cpuacct:/docker/b\n0::/c\n";
    assert_eq!(folder_in(old), Some("/sys/fs/cgroup/cpu,cpuacct/docker/b".into()));
    assert_eq!(folder_in("0::/system.slice/d\n"), Some("/sys/fs/cgroup/system.slice/d".into()));
    assert_eq!(folder_in("0::/../other.scope\n"), None);
    let counts = Some(Counts { periods: 9, throttled_periods: 4, throttled_ns: 7000 });
    assert_eq!(Counts::parse("nr_periods 9\nnr_throttled 4\nthrottled_time 7000\n"), counts);
    assert_eq!(
        Counts::parse("usage_usec 1\nnr_periods 9\nnr_throttled 4\nthrottled_usec 7\n"),
        counts
    );
}
