//! Takes in the journals of processes.

use std::io;
use std::time::{Duration, Instant};

use anyhow::Context;
use vmscope_collect::{Collector, Definition, JournalOrigin, Request};
use vmscope_journal::{Arrival, Control, Listener, Refusal, Settings};
use vmscope_model::{Builder, Mode};
use vmscope_target::clock;

use crate::error::Help;
use crate::runtimes;

/// How often to ask which processes have ended, at a system call for each.
pub const REAPING_INTERVAL: Duration = Duration::from_millis(50);
const TIME_TO_FALL_BACK: Duration = Duration::from_secs(2);

pub struct Journals {
    listener: Listener,
    collectors: Vec<(&'static str, Collector)>,
    /// What all processes have in common.
    origin: JournalOrigin,
    control: Control,
    /// Those that may yet be read from outside.
    refused: Vec<(Refusal, Instant)>,
    pub arrivals: u64,
    /// Whether a process has been read from outside.
    pub has_outsider: bool,
}

impl Journals {
    /// Also gives what their writers need to know.
    pub fn listen(request: &Request) -> anyhow::Result<(Self, Settings)> {
        let listener = Listener::new().context("cannot listen for agents").help(
            "vmscope needs Unix sockets and /dev/urandom; check the sandbox that it runs in",
        )?;
        let sampled_capture = request.capture.as_ref().filter(|capture| !capture.has_arity());
        let settings = Settings {
            endpoint: Some(listener.endpoint()),
            exact: request.mode == Mode::Exact,
            rate_hz: request.rate_hz,
            least_rate_hz: request.least_rate_hz(),
            wall: request.wall,
            alloc: request.alloc,
            heap: request.heap,
            native: request.native,
            activities: std::env::var_os("VMSCOPE_ACTIVITIES").is_none_or(|it| it != "off"),
            count_exits: request.count_exits,
            all_traces: request.all_traces,
            jit_log: !request.no_jit_log,
            keep_source: request.keep_source,
            capture: sampled_capture.map(|capture| capture.function.clone()),
            paused: request.paused,
        };
        let origin = JournalOrigin {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            epoch_ns: clock::now_ns(),
            all_traces: request.all_traces,
            keep_source: request.keep_source,
            capture: sampled_capture.cloned(),
            ..JournalOrigin::default()
        };
        let collectors = (runtimes::ALL.iter())
            .filter_map(|runtime| Some((runtime.name(), Collector::new(runtime.decoder()?))))
            .collect();
        let control = if request.paused { Control::Paused } else { Control::On };
        Ok((
            Self {
                listener,
                collectors,
                origin,
                control,
                refused: Vec::new(),
                arrivals: 0,
                has_outsider: false,
            },
            settings,
        ))
    }

    /// Times count from now, for processes that have not been added yet.
    pub fn restart_clock(&mut self) {
        self.origin.epoch_ns = clock::now_ns();
    }

    /// True if there was one.
    pub fn accept(&mut self, refusals: &mut Vec<String>, out: &mut Builder) -> bool {
        let arrivals = self.listener.accept();
        let any = !arrivals.is_empty();
        for arrival in arrivals {
            match arrival.and_then(|arrival| self.add(arrival).map_err(io::Error::other)) {
                Ok(()) => {}
                Err(cause) => match cause.downcast::<Refusal>() {
                    Ok(refusal) => {
                        refusals.extend(
                            Some(refusal.reason.clone()).filter(|it| !refusals.contains(it)),
                        );
                        self.refused.push((refusal, Instant::now()));
                    }
                    Err(cause) => out
                        .warn("lost-process", format!("A process could not be recorded: {cause}.")),
                },
            }
        }
        self.warn_of_refusals(TIME_TO_FALL_BACK, out);
        any
    }

    fn warn_of_refusals(&mut self, age: Duration, out: &mut Builder) {
        for (refusal, _) in self.refused.extract_if(.., |(_, since)| since.elapsed() >= age) {
            out.warn("unsupported-vm", refusal.reason);
        }
    }

    fn add(
        &mut self,
        Arrival { reader, runtime, pid, is_from_outside, mut command }: Arrival,
    ) -> Result<(), String> {
        let found = self.collectors.iter_mut().find(|(name, _)| *name == runtime);
        let (_, collector) = found.ok_or_else(|| format!("{runtime:?} is no known runtime"))?;
        runtimes::redact(&mut command);
        reader.set_control(self.control);
        collector.add(reader, JournalOrigin { pid, command, ..self.origin.clone() });
        self.arrivals += 1;
        self.has_outsider |= is_from_outside;
        self.refused.retain(|(refusal, _)| !is_from_outside || refusal.pid != pid);
        Ok(())
    }

    fn each(&mut self) -> impl Iterator<Item = &mut Collector> {
        self.collectors.iter_mut().map(|(_, collector)| collector)
    }

    /// True if there is more.
    pub fn drain(&mut self, out: &mut Builder) -> bool {
        self.each().fold(false, |more, collector| collector.drain(out) | more)
    }

    pub fn reap(&mut self, out: &mut Builder) {
        for collector in self.each() {
            collector.reap(out);
            collector.follow_titles(command_of, out);
        }
    }

    pub fn flush(&mut self, out: &mut Builder) {
        self.each().for_each(|collector| collector.flush(out));
    }

    /// Gives the number of journals that there were. Processes that start from now on find nobody
    /// listening, and run as if unrecorded.
    pub fn close(mut self, refusals: &mut Vec<String>, out: &mut Builder) -> u64 {
        self.accept(refusals, out);
        self.warn_of_refusals(Duration::ZERO, out);
        self.each().for_each(|collector| collector.close(out));
        self.arrivals
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.control = if paused { Control::Paused } else { Control::On };
        self.collectors.iter().for_each(|(_, collector)| collector.set_control(self.control));
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.collectors.iter().flat_map(|(_, collector)| collector.pids())
    }

    pub fn begin_period(&mut self) {
        self.collectors.iter_mut().for_each(|(_, collector)| collector.begin_period());
    }

    pub fn held(&self) -> Option<Vec<Definition>> {
        let held = self.collectors.iter().map(|(_, collector)| collector.held());
        Some(held.collect::<Option<Vec<_>>>()?.concat())
    }
}

/// Empty for a process that has ended.
pub fn command_of(pid: u32) -> Vec<String> {
    let bytes = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    // A title is padded to the length of the command that it is written over.
    let text = String::from_utf8_lossy(&bytes);
    let words = text.trim_end_matches(['\0', ' ']).split_terminator('\0');
    let mut command: Vec<String> = words.map(str::to_owned).collect();
    runtimes::redact(&mut command);
    command
}
