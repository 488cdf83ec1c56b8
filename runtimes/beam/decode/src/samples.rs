//! The sampler's records.

use rustc_hash::FxHashMap;
use vmscope_beam_agent::wire::allocation::Allocation;
use vmscope_beam_agent::wire::identity::Identity;
use vmscope_beam_agent::wire::note::Note;
use vmscope_beam_agent::wire::sample::{self as wire, Activity, Language};
use vmscope_beam_agent::wire::tree::Marker;
use vmscope_beam_agent::wire::wait::{Reason, Wait};
use vmscope_collect::census;
use vmscope_journal::Cursor;
use vmscope_model::*;

use crate::activities;
use crate::functions::Sighting;
use crate::native::NativePlaces;
use crate::natures::Nature;
use crate::output::Output;
use crate::threads::Threads;
use crate::waits::Standing;

/// The frame of a scheduler's own work.
pub const SCHEDULER: &str = "scheduler";
/// The frame of a process whose scheduler is ready to run, and has no CPU.
const DISPLACED: &str = "waiting for a CPU";

#[derive(Default)]
pub struct Samples {
    frames: FxHashMap<u64, Frame>,
    /// What the BIFs among them do.
    builtins: FxHashMap<u64, &'static str>,
    pub native: NativePlaces,
    pub threads: Threads,
    time: Option<MetricId>,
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
        if self.threads.is_left_out(&pid) {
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
        self.threads.advance(sample.at_ns);
        // What is left of a process late in its exit no longer says who it was.
        let is_gone =
            sample.activity == Activity::Exit && self.threads.find(sample.process).is_none();
        let process = if is_gone { wire::NO_PROCESS } else { sample.process };
        let known = self.threads.with_pid(process, &pid, out);
        known.stack = stack;
        let thread = known.id;
        let size = sample.size.map(|size| Size::of(size.into()));
        let context = Context { activity, size, ..Context::new(thread, stack, state) };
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

    /// From ids that are innermost first, and have no C frames.
    fn stack(
        &mut self,
        ids: impl DoubleEndedIterator<Item = u64>,
        out: &mut Output<'_>,
    ) -> Option<(Option<StackId>, Standing)> {
        let (mut stack, mut standing) = (None, Standing::default());
        for id in ids.rev() {
            stack = self.push(stack, id, out)?;
            // What was cut may be anyone's.
            let nature = self
                .frames
                .get(&id)
                .map_or(Some(Nature::Own), |it| out.functions.nature(it.function));
            standing = standing.within(nature);
        }
        Some((stack, standing))
    }

    pub fn wait(&mut self, payload: &[u8], out: &mut Output<'_>) -> Option<()> {
        let (wait, frames) = Wait::read(payload)?;
        let identity = Identity::read(wait.identity)?;
        self.threads.advance(wait.at_ns);
        let found = match wait.process {
            Some(process) => {
                self.threads.identify(process, identity, out).map(|it| (it.id, it.stack))
            }
            None if self.threads.is_left_out(&identity.pid) => None,
            None => Some((self.threads.pool(identity, out).0, None)),
        };
        let (stack, standing) = self.stack(frames, out)?;
        let Some((thread, running)) = found.filter(|_| !standing.is_ours) else { return Some(()) };
        let (context, metric) = match wait.reason {
            Reason::Runnable | Reason::Displaced => {
                let (stack, marker) = match wait.reason {
                    Reason::Runnable => (stack, Marker::Preempted.name()),
                    _ => (running, DISPLACED),
                };
                let marker = Frame::of(out.marker(marker));
                let stack = out.builder.stack(stack, marker);
                (Context::new(thread, Some(stack), State::Runnable), Metric::time(Method::Sampled))
            }
            reason => {
                let (activity, stack) = standing.wait(stack, reason, wait.subject, out);
                let context = Context::new(thread, Some(stack), State::Waiting);
                (Context { activity: Some(activity), ..context }, Metric::waited(Method::Sampled))
            }
        };
        let (at_ns, metric) = (out.since_start_ns(wait.at_ns), out.builder.metric(metric));
        let (count, amount) = (wait.looks.into(), wait.weight_ns as f64);
        out.builder.sample(Sample { at_ns, context, metric, count, amount });
        Some(())
    }

    pub fn allocation(&mut self, payload: &[u8], out: &mut Output<'_>) -> Option<()> {
        let (Allocation { at_ns, bytes, process, pid }, frames) = Allocation::read(payload)?;
        let pid = String::from_utf8_lossy(pid);
        if !self.threads.is_left_out(&pid) {
            self.threads.advance(at_ns);
            let thread = self.threads.with_pid(process, &pid, out).id;
            let context = Context::new(thread, self.stack(frames, out)?.0, out.running);
            let metric = out.builder.metric(Metric::allocated(Method::Sampled));
            let (at_ns, amount) = (out.since_start_ns(at_ns), bytes as f64);
            out.builder.sample(Sample { at_ns, context, metric, count: 1, amount });
        }
        Some(())
    }

    pub fn identity(&mut self, payload: &[u8], out: &mut Output<'_>) -> Option<()> {
        let mut from = Cursor(payload);
        self.threads.identify(from.u64()?, Identity::read(from.0)?, out);
        Some(())
    }

    pub fn load(&mut self, note: Note<'_>, out: &mut Output<'_>) -> Option<()> {
        let Note::Load { process, at_ns, amounts } = note else { return None };
        self.threads.advance(at_ns);
        let Some(thread) = self.threads.find(process) else { return Some(()) };
        let (context, at_ns) =
            (Context::new(thread, None, State::Unknown), out.since_start_ns(at_ns));
        for (metric, amount) in census::metrics().into_iter().zip(amounts) {
            let (metric, amount) = (out.builder.metric(metric), amount as f64);
            out.builder.sample(Sample { at_ns, context, metric, count: 0, amount });
        }
        Some(())
    }
}
