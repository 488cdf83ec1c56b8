//! What the live view knows: sums by function, and the latest events of the JIT.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use vmscope_analysis::abort_rows;
use vmscope_model::Profile;
use vmscope_report::text::units;

use super::sums::Sums;
use super::threads::Censuses;

/// How far back the recent figures go.
pub const RECENT_NS: u64 = 5_000_000_000;
const PLACE_WIDTH: usize = 32;
const MOST_EVENTS: usize = 64;

#[derive(Default)]
pub struct History {
    pub command: String,
    /// Of each process that has been seen lately.
    pub runtimes: Vec<String>,
    pub warning: Option<String>,
    pub whole_run: Sums,
    pub censuses: Censuses,
    /// Oldest first.
    intervals: VecDeque<Sums>,
    /// Oldest first.
    pub events: VecDeque<Event>,
    /// The runtimes and sums of the recordings that VMs keep by themselves.
    growing: HashMap<PathBuf, (Vec<String>, Sums)>,
    growth: Sums,
}

pub struct Event {
    /// When it last happened.
    pub at_ns: u64,
    pub kind: &'static str,
    pub text: String,
    pub count: u64,
}

/// Drops a path's leading folders until it fits, since its end says the most.
pub fn path_end(path: &str, width: usize) -> String {
    let fits = |text: &str| text.chars().count() <= width;
    let ends = path.match_indices('/').map(|(slash, _)| format!("…{}", &path[slash..]));
    let shorter = |long: String, short| if fits(&long) { long } else { short };
    ends.fold(path.to_owned(), shorter)
}

fn runtimes(profile: &Profile) -> impl Iterator<Item = String> {
    profile.processes.values().map(vmscope_report::text::runtime)
}

impl History {
    /// Takes the latest state of a recording that grows. Its growth counts for the next interval.
    pub fn update(&mut self, path: &Path, profile: &Profile) {
        let new = Sums::of(profile, 0);
        let old = self.growing.remove(path).map(|(_, sums)| sums).unwrap_or_default();
        self.growth.add(&new.since(&old));
        self.growing.insert(path.to_owned(), (runtimes(profile).collect(), new));
    }

    /// Takes the profile of the next interval.
    pub fn add(&mut self, profile: &Profile, new_traces: u64) {
        self.command = profile.run.command.join(" ");
        self.runtimes = runtimes(profile).collect();
        self.runtimes.extend(self.growing.values().flat_map(|(runtimes, _)| runtimes.clone()));
        self.warning = profile.warnings.last().map(|warning| warning.message.clone());
        self.add_events(profile);
        self.censuses.update(profile, self.whole_run.duration_ns);

        let mut sums = Sums::of(profile, new_traces);
        sums.add(&std::mem::take(&mut self.growth));
        self.whole_run.add(&sums);
        self.intervals.push_back(sums);
        while self.intervals.iter().skip(1).map(|each| each.duration_ns).sum::<u64>() >= RECENT_NS {
            self.intervals.pop_front();
        }
    }

    fn add_events(&mut self, profile: &Profile) {
        let at_ns = self.whole_run.duration_ns + profile.duration_ns;
        let aborts = abort_rows(profile);
        let aborts = aborts.iter().take(MOST_EVENTS).rev().filter(|row| row.count > 0).map(|row| {
            let kind = if row.blacklisted { "blacklisted" } else { "abort" };
            let place = path_end(&row.place.to_string(), PLACE_WIDTH);
            (kind, format!("{} at {place}", row.first.reason), row.count)
        });
        let flushes = profile.flushes.iter().map(|flush| ("flush", flush.reason.clone(), 1));
        for (kind, text, count) in aborts.chain(flushes) {
            let same = self.events.iter().position(|event| event.text == text);
            let before = same.and_then(|at| self.events.remove(at)).map_or(0, |event| event.count);
            self.events.push_back(Event { at_ns, kind, text, count: before + count });
            self.events.drain(..self.events.len().saturating_sub(MOST_EVENTS));
        }
    }

    pub fn recent(&self) -> Sums {
        let mut sums = Sums::default();
        self.intervals.iter().for_each(|interval| sums.add(interval));
        sums
    }

    /// One line to leave behind when the view has gone.
    pub fn hottest(&self) -> Option<String> {
        let total_ns = Some(self.whole_run.states.sum_ns()).filter(|ns| *ns > 0.0)?;
        let rows = self.whole_run.ranked().into_iter().take(3);
        let rows = rows.filter(|(_, times)| times.own.sum_ns() > 0.0).map(|((name, _), times)| {
            format!("{} {name}", units::whole_percent(times.own.sum_ns() / total_ns))
        });
        Some(format!("of {}: {}", units::time(total_ns), rows.collect::<Vec<_>>().join(", ")))
    }
}
