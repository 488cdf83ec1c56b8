//! `vmscope heap`: finds the states of each process, copies its memory in one short pause, and
//! counts the copy at leisure.

mod copying;
mod room;
mod states;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use vmscope_collect::{Request, RuntimeError};
use vmscope_luajit_census::{Frames, Paths, Vm, count};
use vmscope_luajit_vm::protocol::RUNTIME;
use vmscope_model::*;
use vmscope_modules::{Modules, Space};
use vmscope_tracer::{Family, Status};

use self::copying::Copied;
use self::states::LuaState;
use crate::greeting::version;
use crate::problem;

/// Less of the VM's own figure is worth a second pause, and then a warning.
const LEAST_ACCOUNTED: f64 = 0.99;
/// Before that. On a busy machine the process may otherwise still be where it was.
const TIME_TO_MOVE_ON: Duration = Duration::from_millis(300);

struct Census<'a> {
    keeps_keys: bool,
    modules: Modules,
    frames: Frames,
    started: Instant,
    out: &'a mut Builder,
}

/// One process after the other, so that a server's other workers go on.
pub fn take_census(pids: &[u32], request: &Request, out: &mut Builder) -> Result<(), RuntimeError> {
    let (modules, frames, started) = (Modules::default(), Frames::default(), Instant::now());
    let mut census = Census { keeps_keys: !request.no_keys, modules, frames, started, out };
    if let Some(pid) = pids.iter().find(|pid| Status::of(pid).is_err()) {
        return Err(problem::of_access(*pid, &std::io::ErrorKind::NotFound.into()));
    }
    room::be_killed_first();
    let mut counted = BTreeSet::new();
    for root in pids {
        let descendants = Family::new(&[*root]).refresh().into_iter().map(|(pid, _)| pid);
        let family = Vec::from_iter([*root].into_iter().chain(BTreeSet::from_iter(descendants)));
        let mut problems = Vec::new();
        for pid in family.iter().filter(|pid| !counted.contains(*pid)).copied().collect::<Vec<_>>()
        {
            match census.add_process(pid, pid == *root) {
                Ok(has_vm) => counted.extend(has_vm.then_some(pid)),
                // A descendant may well have ended meanwhile.
                Err(_) if pid != *root && !states::has_memory(pid) => {}
                Err(problem) => problems.push(problem),
            }
        }
        if !family.iter().any(|pid| counted.contains(pid)) {
            return Err(problems.into_iter().next().unwrap_or_else(|| problem::no_vm(*root)));
        }
        for RuntimeError { message, help } in problems {
            census.out.warn("lost-process", format!("A process is left out: {message}; {help}."));
        }
    }
    Ok(())
}

/// What one pause has shown.
struct Count {
    version: String,
    states: Vec<Paths>,
    /// The VM's own figure.
    heap_bytes: u64,
    resident_bytes: u64,
    pause: Duration,
}

impl Count {
    fn take(
        pid: u32,
        states: &[LuaState],
        space: &Space,
        keeps_keys: bool,
    ) -> Result<Self, RuntimeError> {
        let Copied { image, registers, resident_bytes, pause } = copying::copy(pid, states, space)?;
        let vms = states.iter().map(|LuaState { global, build }| Vm {
            image: &image,
            layout: &build.layout,
            shape: build.shape,
            global: *global,
            registry: build.registry,
            registers: &registers,
        });
        let open = Vec::from_iter(vms.filter_map(|vm| Some((vm, vm.collector()?.total()? as u64))));
        let Some((first, _)) = open.first() else {
            let reason = "it has been closed, or its collector has an unknown layout";
            return Err(problem::unknown_build(pid, reason));
        };
        Ok(Self {
            version: version(first.table(first.registry)),
            states: open.iter().filter_map(|(vm, _)| count(*vm, keeps_keys)).collect(),
            heap_bytes: open.iter().map(|(_, total)| total).sum(),
            resident_bytes,
            pause,
        })
    }

    fn accounted(&self) -> f64 {
        self.states.iter().map(Paths::bytes).sum::<u64>() as f64 / self.heap_bytes as f64
    }
}

impl Census<'_> {
    /// False if it has no VM.
    fn add_process(&mut self, pid: u32, is_named: bool) -> Result<bool, RuntimeError> {
        let (states, space) = states::find(pid, is_named, &mut self.modules)?;
        if states.is_empty() {
            return Ok(false);
        }
        let (definition, at_ns) = (definition(pid), self.started.elapsed().as_nanos() as u64);
        let take = || Count::take(pid, &states, &space, self.keeps_keys);
        let milliseconds = |it: &Count| format!("{:.1} ms", it.pause.as_secs_f64() * 1e3);
        let mut count = take()?;
        let mut pauses = milliseconds(&count);
        if count.accounted() < LEAST_ACCOUNTED {
            std::thread::sleep(TIME_TO_MOVE_ON);
            if let Ok(second) = take() {
                pauses += &format!(", and again for {}", milliseconds(&second));
                count = second;
            }
        }
        if count.accounted() < LEAST_ACCOUNTED {
            let message = format!(
                "Only {:.1}% of the heap of process {pid} was found. It may have been paused while \
                 it moved a table or its strings: take the census again.",
                (1e3 * count.accounted()).floor() / 10.0
            );
            self.out.warn("incomplete-census", message);
        }

        let Count { version, states, heap_bytes, resident_bytes, .. } = count;
        let mebibytes = |bytes: u64| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
        let others = mebibytes(resident_bytes.saturating_sub(heap_bytes));
        let settings = vec![
            ("paused for".into(), pauses),
            (
                "resident".into(),
                format!("{}, of which {others} is not Lua's", mebibytes(resident_bytes)),
            ),
        ];
        let process = self.out.process(Process { version, settings, ..definition });
        let (out, mut samples) = (&mut *self.out, Vec::new());
        for (number, paths) in (1..).zip(&states) {
            let thread = out.thread(Thread::named(process, format!("Lua state {number}")));
            let own = self.frames.samples(paths, thread, out);
            samples.extend(own.into_iter().map(|sample| Sample { at_ns, ..sample }));
        }
        let (metric, name) = (out.metric(Metric::retained()), Gauge::HEAP.into());
        out.push(Fact::Inventory(Inventory { at_ns, process, metric, samples }));
        out.push(Fact::Gauge(Gauge { at_ns, process, thread: None, name, value: heap_bytes }));
        out.advance(self.started.elapsed().as_nanos() as u64);
        Ok(true)
    }
}

fn definition(pid: u32) -> Process {
    let read =
        |path: &str| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    let command = read(&format!("/proc/{pid}/cmdline"));
    Process {
        host: read("/proc/sys/kernel/hostname").trim_end().into(),
        pid: Some(pid),
        runtime: RUNTIME.into(),
        version: String::new(),
        command: command
            .trim_end_matches(['\0', ' '])
            .split_terminator('\0')
            .map(Into::into)
            .collect(),
        settings: Vec::new(),
        ended: None,
    }
}
