//! The sampler's records.

use rustc_hash::FxHashMap;
use vmscope_beam_agent::wire::identity::{Identity, KEPT_NS};
use vmscope_beam_agent::wire::note::Note;
use vmscope_beam_agent::wire::sample::{self as wire, Activity, Language};
use vmscope_beam_agent::wire::tree::Marker;
use vmscope_collect::{Definition, census};
use vmscope_journal::Cursor;
use vmscope_model::*;

use crate::activities;
use crate::functions::Sighting;
use crate::identities::Who;
use crate::native::NativePlaces;
use crate::output::Output;

/// The thread of the schedulers while they run no process.
pub const SCHEDULERS: &str = "schedulers";
/// The frame of a scheduler's own work.
pub const SCHEDULER: &str = "scheduler";
/// A server can spawn without end. Past this many, the processes that have gone quiet are forgotten.
const MANY_THREADS: usize = 1 << 14;
const QUIET_NS: u64 = 2 * KEPT_NS;

#[derive(Default)]
pub struct Samples {
    frames: FxHashMap<u64, Frame>,
    /// What the BIFs among them do.
    builtins: FxHashMap<u64, &'static str>,
    pub native: NativePlaces,
    threads: FxHashMap<u64, Known>,
    /// The pids of vmscope's own processes.
    left_out: Vec<String>,
    time: Option<MetricId>,
    latest_ns: u64,
}

struct Known {
    id: ThreadId,
    who: Who,
    latest_ns: u64,
}

impl Samples {
    pub fn frame(&mut self, payload: &[u8], out: &mut Output<'_>) -> Option<()> {
        let frame = wire::Frame::read(payload)?;
        let [module, name, file] =
            [frame.module, frame.name, frame.file].map(String::from_utf8_lossy);
        let function = out.function(Sighting {
            module: &module,
            name: &name,
            arity: frame.arity,
            kind: match frame.language {
                Language::Erlang => FunctionKind::Script,
                Language::Bif => FunctionKind::Builtin,
                Language::Nif => FunctionKind::Native,
            },
            file: &file,
            line: Some(frame.defined_on).filter(|&line| line != 0),
        });
        let lines = match frame.lines {
            [0, _] => None,
            [line, wire::TO_THE_END] => {
                let whole = out.lines_of(function).unwrap_or(Lines::single(frame.defined_on));
                Some(whole.span(Lines::single(line)))
            }
            [one, other] => Some(Lines::single(one).span(Lines::single(other))),
        };
        if frame.language != Language::Erlang {
            self.builtins.extend(activities::of_builtin(&module, &name).map(|it| (frame.id, it)));
        }
        self.frames.insert(frame.id, Frame { function, pc: None, lines });
        Some(())
    }

    pub fn sample(&mut self, payload: &[u8], out: &mut Output<'_>) -> Option<()> {
        let (sample, frames) = wire::Sample::read(payload)?;
        let pid = String::from_utf8_lossy(sample.pid);
        if self.is_left_out(&pid) {
            return Some(());
        }
        let (state, markers): (_, &[_]) = match sample.activity {
            Activity::Compiled => (State::Compiled, &[]),
            Activity::Native => (State::Native, &[]),
            Activity::Gc => (State::Gc, &[Marker::Gc.name()]),
            Activity::Exit => (State::Native, &["exit"]),
            Activity::Scheduling => (State::Native, &[SCHEDULER]),
            Activity::Port => (State::Native, &[SCHEDULER, "ports"]),
            Activity::Poll => (State::Native, &[SCHEDULER, "poll"]),
            Activity::Timers => (State::Native, &[SCHEDULER, "timers"]),
        };
        let (mut stack, mut builtin) = (None, None);
        let callers = frames.len().checked_sub(sample.called.into())?;
        let mut frames = frames.rev();
        for id in frames.by_ref().take(callers) {
            builtin = self.builtins.get(&id).copied();
            stack = self.push(stack, id, out)?;
        }
        for name in markers {
            let marker = Frame::of(out.marker(name));
            stack = Some(out.builder.stack(stack, marker));
        }
        for id in frames {
            stack = self.push(stack, id, out)?;
        }
        if sample.is_in_kernel && sample.has_native_frames {
            let kernel = out.functions.symbols.as_mut()?.kernel_frame(out.builder);
            stack = Some(out.builder.stack(stack, kernel));
        }
        let phrase = activities::phrase(&sample, builtin).map(Name::from);
        let activity = phrase.or_else(|| self.native.activity(sample.leaf, out));
        self.latest_ns = self.latest_ns.max(sample.at_ns);
        // What is left of a process late in its exit no longer says who it was.
        let is_gone =
            sample.activity == Activity::Exit && !self.threads.contains_key(&sample.process);
        let thread =
            self.thread(if is_gone { wire::NO_PROCESS } else { sample.process }, &pid, out);
        let context =
            Context { thread, stack, state, site: None, activity, span: None, size: None };
        let metric =
            *self.time.get_or_insert_with(|| out.builder.metric(Metric::time(Method::Sampled)));
        let (at_ns, amount) = (out.since_start_ns(sample.at_ns), sample.weight_ns as f64);
        out.builder.sample(Sample { at_ns, context, metric, count: 1, amount });
        Some(())
    }

    /// The stack with the frame or the place of this id on top. `None` if that is not known.
    fn push(
        &mut self,
        stack: Option<StackId>,
        id: u64,
        out: &mut Output<'_>,
    ) -> Option<Option<StackId>> {
        let one = match id {
            wire::CUT => Some(Frame::of(out.marker(Marker::Truncated.name()))),
            id => self.frames.get(&id).copied(),
        };
        let frames = if one.is_some() { one.as_slice() } else { self.native.frames(id, out)? };
        Some(frames.iter().fold(stack, |stack, &frame| Some(out.builder.stack(stack, frame))))
    }

    pub fn identity(&mut self, payload: &[u8], out: &mut Output<'_>) -> Option<()> {
        let mut from = Cursor(payload);
        let (process, identity) = (from.u64()?, Identity::read(from.0)?);
        if self.is_left_out(&identity.pid) || identity.module.is_empty() {
            return Some(());
        }
        let known = self.threads.remove(&process);
        let mut who =
            known.as_ref().map_or_else(|| Who::new(&identity.pid, 0), |it| it.who.clone());
        who.learn(identity, out.leaders);
        let id = out.thread(known.as_ref().map(|known| (known.id, &known.who)), &who);
        self.threads.insert(process, Known { id, who, latest_ns: self.latest_ns });
        Some(())
    }

    pub fn load(&mut self, payload: &[u8], out: &mut Output<'_>) -> Option<()> {
        let Note::Load { process, at_ns, amounts } = Note::read(payload)? else { return None };
        self.latest_ns = self.latest_ns.max(at_ns);
        let Some(known) = self.threads.get(&process) else { return Some(()) };
        let context = Context {
            thread: known.id,
            stack: None,
            state: State::Unknown,
            site: None,
            activity: None,
            span: None,
            size: None,
        };
        let at_ns = out.since_start_ns(at_ns);
        for (metric, amount) in census::metrics().into_iter().zip(amounts) {
            let (metric, amount) = (out.builder.metric(metric), amount as f64);
            out.builder.sample(Sample { at_ns, context, metric, count: 0, amount });
        }
        Some(())
    }

    pub fn leave_out(&mut self, pid: &str) {
        self.left_out.push(pid.into());
    }

    fn is_left_out(&self, pid: &str) -> bool {
        self.left_out.iter().any(|own| own == pid)
    }

    fn thread(&mut self, process: u64, pid: &str, out: &mut Output<'_>) -> ThreadId {
        let known = self.threads.entry(process).or_insert_with(|| {
            let who = Who::new(if process == wire::NO_PROCESS { SCHEDULERS } else { pid }, 0);
            Known { id: out.thread(None, &who), who, latest_ns: 0 }
        });
        known.latest_ns = self.latest_ns;
        known.id
    }

    pub fn forget_idle_threads(&mut self) {
        if self.threads.len() > MANY_THREADS {
            self.threads
                .retain(|_, known| self.latest_ns.saturating_sub(known.latest_ns) < QUIET_NS);
        }
    }

    pub fn held(&self) -> impl Iterator<Item = Definition> {
        self.threads.values().map(|known| known.id.into())
    }
}
