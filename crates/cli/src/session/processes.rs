//! Records running processes and their descendants, for `--pid`.

use std::time::Instant;

use vmscope_collect::Request;
use vmscope_model::{Builder, Mode};
use vmscope_report::text::units;

use super::endings::Endings;
use super::journals::{Journals, REAPING_INTERVAL, command_of};
use super::outside::Outside;
use crate::error::fail;

pub struct Processes {
    /// Both are `None` once recording has stopped.
    pub journals: Option<Journals>,
    outside: Option<Outside>,
    pub endings: Endings,
    /// Those that the user has named, while they run.
    running: Vec<u32>,
    started: Instant,
    reaped: Instant,
}

impl Processes {
    pub fn attach(pids: &[u32], request: &Request) -> anyhow::Result<Self> {
        if request.heap {
            return fail(
                "--heap needs code inside the process, and --pid only reads it",
                format!("`vmscope heap --pid {}` shows what holds its memory now", pids[0]),
            );
        }
        let needs_agent = [
            ("--mode exact", request.mode == Mode::Exact),
            ("--alloc", request.alloc),
            ("--capture", request.capture.is_some()),
            ("--count-exits", request.count_exits),
            ("--all-traces", request.all_traces),
        ];
        if let Some((option, _)) = needs_agent.iter().find(|(_, is_set)| *is_set) {
            return fail(
                format!("{option} needs code inside the process, and --pid only reads it"),
                "leave the option out, or start the program under `vmscope record`",
            );
        }
        let (journals, settings) = Journals::listen(request)?;
        let outside = Outside::attach(pids, &settings)?;
        Ok(Self {
            journals: Some(journals),
            outside: Some(outside),
            endings: Endings::default(),
            running: pids.into(),
            started: Instant::now(),
            reaped: Instant::now(),
        })
    }

    pub fn has_ended(&self) -> bool {
        self.outside.as_ref().is_none_or(Outside::has_ended)
    }

    /// True if there is more to drain.
    pub fn drain(&mut self, out: &mut Builder) -> bool {
        if self.reaped.elapsed() >= REAPING_INTERVAL {
            self.reap(out);
        }
        let Some(journals) = &mut self.journals else { return false };
        journals.accept(&mut Vec::new(), out) | journals.drain(out)
    }

    fn reap(&mut self, out: &mut Builder) {
        self.reaped = Instant::now();
        self.journals.iter_mut().for_each(|journals| journals.reap(out));
        self.endings.watch(self.journals.iter().flat_map(Journals::pids));
        for pid in self.running.extract_if(.., |pid| command_of(*pid).is_empty()) {
            let time = units::time(self.started.elapsed().as_nanos() as f64);
            let message = format!(
                "Process {pid} ended {time} into the recording, which has all until then. To \
                 follow a server through restarts, give the pid of the process that restarts it."
            );
            out.warn("process-ended", message);
        }
    }

    pub fn stop(&mut self, out: &mut Builder) {
        let was_cut_short = self.outside.as_ref().is_some_and(Outside::has_ended);
        self.outside.take().into_iter().for_each(Outside::stop);
        self.reap(out);
        if was_cut_short && !self.running.is_empty() {
            out.warn("lost-process", "vmscope's reader was killed, so the recording ends early.");
        }
        self.journals.take().map(|journals| journals.close(&mut Vec::new(), out));
    }
}
