//! Records the command once, to learn what is worth trying.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, getrlimit, setrlimit};
use vmscope_analysis::{Hot, time_metric};
use vmscope_collect::{Runtime, Tuner, setting_name};
use vmscope_model::{Process, Profile};

use crate::error::{self, Help, fail};
use crate::runtimes;
use crate::session::{Session, Step};
use crate::target::Target;

/// How long a VM may outlive the command before it is taken for a daemon.
const LINGERING: Duration = Duration::from_secs(2);
const TAKING_INTERVAL: Duration = Duration::from_secs(1);

/// A runtime that the command uses.
pub struct Vm {
    pub tuner: &'static dyn Tuner,
    /// Its busiest.
    pub process: Process,
}

#[derive(Clone, PartialEq)]
pub struct Candidate {
    /// A position among the plan's VMs.
    pub vm: usize,
    pub settings: Vec<String>,
}

pub struct Plan {
    pub vms: Vec<Vm>,
    pub candidates: Vec<Candidate>,
}

pub struct Rehearsal {
    pub profile: Profile,
    pub status: u8,
    pub took: Duration,
    /// The end of what it wrote to standard error.
    pub complaint: String,
}

pub fn rehearse(command: &[OsString], input: Stdio) -> anyhow::Result<Rehearsal> {
    let mut errors = tempfile::tempfile()
        .context("cannot make a temporary file")
        .help("set TMPDIR to a folder that you can write to")?;
    let (target, stderr) = (Target::of_command(command.into()), errors.try_clone()?);
    // A session raises it, and the later runs would inherit that.
    let open_files = getrlimit(Resource::Nofile);
    let mut session = Session::start(&target, &target.request(), Vec::new(), |command| {
        command.stdin(input).stdout(Stdio::null()).stderr(stderr);
    })?;
    let mut profile = Profile::default();
    let (mut running, mut taken, mut has_daemon) = (Duration::ZERO, Duration::ZERO, false);
    while session.step()? != Step::Ended {
        let now = session.elapsed();
        if session.has_command() {
            running = now;
        } else if !has_daemon && session.follows_daemon() && now > running + LINGERING {
            has_daemon = true;
            session.terminate();
        }
        if now > taken + TAKING_INTERVAL {
            taken = now;
            session.take().into_iter().for_each(|fact| profile.apply(fact));
        }
    }
    let took = session.elapsed();
    session.stop()?;
    let _ = setrlimit(Resource::Nofile, open_files);
    let (status, complaint) = (session.status().unwrap_or(0), last_lines(&mut errors));
    if has_daemon {
        return fail(
            "the command left a VM running, which has been asked to end",
            "tune times a command until it ends: give it a script that starts the server, sends it \
             a fixed amount of work and stops it",
        );
    }
    if let Err(absence) = session.require_vm() {
        pass_on(&complaint);
        return Err(absence);
    }
    session.merge_inbox();
    session.take().into_iter().for_each(|fact| profile.apply(fact));
    Ok(Rehearsal { profile, status, took, complaint })
}

pub fn pass_on(complaint: &str) {
    if !complaint.is_empty() {
        error::note(format!("its standard error ended with:\n{complaint}"));
    }
}

fn last_lines(file: &mut File) -> String {
    const MOST_BYTES: i64 = 2000;
    const MOST_LINES: usize = 10;
    let mut bytes = Vec::new();
    let _ = file.seek(SeekFrom::End(-MOST_BYTES)).or_else(|_| file.seek(SeekFrom::Start(0)));
    let _ = file.read_to_end(&mut bytes);
    let text = String::from_utf8_lossy(&bytes).replace('\t', "    ");
    let lines: Vec<_> = text.trim().lines().collect();
    lines[lines.len().saturating_sub(MOST_LINES)..].join("\n")
}

impl Plan {
    pub fn of(profile: &Profile) -> anyhow::Result<Self> {
        if profile.warnings.iter().any(|warning| warning.code == "read-from-outside") {
            return fail(
                "vmscope's agent cannot enter a VM of this command, so it cannot be given settings",
                "`vmscope record` still has findings for it, whose settings you can try by hand",
            );
        }
        let mut plan = Self { vms: Vec::new(), candidates: Vec::new() };
        runtimes::ALL.iter().for_each(|runtime| _ = plan.add(*runtime, profile));
        if plan.candidates.is_empty() {
            let tunable = runtimes::ALL.iter().filter(|runtime| runtime.tuner().is_some());
            let titles: Vec<_> = tunable.map(|runtime| runtime.title()).collect();
            let help = format!("tune knows those of {}", titles.join(", and of "));
            return fail("the command's VM has no settings to try", help);
        }
        Ok(plan)
    }

    fn add(&mut self, runtime: &dyn Runtime, profile: &Profile) -> Option<()> {
        let threads = Hot::new(profile, time_metric(profile)).threads();
        let busiest = threads.iter().map(|(thread, _)| profile.process_of(*thread));
        let process =
            busiest.chain(profile.processes.values()).find(|it| it.runtime == runtime.name())?;
        let (tuner, vm) = (runtime.tuner()?, self.vms.len());
        let findings = runtime.dialect().map(|it| it.findings(profile)).unwrap_or_default();
        let mut all: Vec<_> = findings.into_iter().map(|finding| finding.settings).collect();
        // A finding's values are made to measure.
        let mut usual = tuner.usual(process);
        usual.retain(|usual| {
            !all.iter().any(|own| usual.iter().all(|setting| has_name_of(own, setting)))
        });
        all.extend(usual);
        for candidate in all.into_iter().map(|settings| Candidate { vm, settings }) {
            if !candidate.settings.is_empty() && !self.candidates.contains(&candidate) {
                self.candidates.push(candidate);
            }
        }
        self.vms.push(Vm { tuner, process: process.clone() });
        Some(())
    }

    pub fn combine(&self, a: &Candidate, b: &Candidate) -> Option<Candidate> {
        let fits = |new: &String| {
            !has_name_of(&a.settings, new)
                && a.settings.iter().all(|old| self.vms[a.vm].tuner.go_together(old, new))
        };
        (a.vm == b.vm && b.settings.iter().all(fits))
            .then(|| Candidate { vm: a.vm, settings: [&*a.settings, &b.settings].concat() })
    }
}

fn has_name_of(settings: &[String], other: &str) -> bool {
    settings.iter().any(|setting| setting_name(setting) == setting_name(other))
}
