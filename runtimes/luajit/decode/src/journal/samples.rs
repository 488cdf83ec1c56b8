//! `SAMPLE` records.

use vmscope_journal::{Cursor, Measure};
use vmscope_luajit_vm::protocol::{self, Failure, Phase, flag};
use vmscope_model::*;
use vmscope_modules::Names;
use vmscope_target::arch::Registers;
use vmscope_target::memory::Fixture;

use super::Scene;
use super::attribution::RawFrame;
use super::native::{Machine, Unwound};
use super::traces::Detail;
use crate::vocabulary::activities;

const LEAST_SIZE: u32 = 64;
const COMPILER: &str = "[JIT compiler]";
/// What a request waits for between its phases.
const IN_NGINX: &str = "nginx: an upstream, the client or its turn";

impl Scene<'_> {
    pub fn sample(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (measure, at_ns, weight) = (
            *Measure::ALL.get(usize::from(record.u8()?))?,
            self.read_time(&mut record)?,
            record.u64()?,
        );
        let (phase, flags) = (Phase::from_byte(record.u8()?)?, record.u8()?);
        let has = |flag| flags & flag != 0;
        let failure = Failure::from_byte(record.u8()?);
        let (trace, return_address, called) = (record.u16()?, record.u64()?, record.u64()?);
        let (registers, entry) = (Registers::from_words(|| record.u64())?, record.u64()? as usize);
        let (request, size) =
            (record.u64()?, Some(record.u32()?).filter(|it| *it != protocol::NONE));
        let (loaded, copy) = (super::read_text(&mut record)?, record.bytes()?);
        let (mut frames, mut marks) = self.read_frames(record);
        let instruction = registers.pc as u64;

        let in_trace = matches!(phase, Phase::Trace | Phase::CollectingForTrace);
        let in_machine_code = self.state.trace_at(instruction).is_some();
        let address = if in_machine_code { instruction } else { return_address };
        let site = in_trace.then(|| self.site(trace, address, &mut frames)).flatten();
        if in_machine_code || phase == Phase::CollectingForTrace {
            // A built-in that was compiled to a few instructions is just part of its line.
            while frames.len() > 1 && frames.pop_if(|frame| !frame.is_lua()).is_some() {}
        }
        let spans = self.take_spans(request, &mut frames, &mut marks);
        let in_native_code = frames.last().is_some_and(|frame| !frame.is_lua());
        let state = match phase {
            _ if matches!(measure, Measure::WaitingNs | Measure::WaitedNs) => State::Waiting,
            Phase::Collecting | Phase::CollectingForTrace => State::Gc,
            Phase::Compiling => State::Compiling,
            Phase::Interpreting if failure.is_some() => State::Unknown,
            _ if in_native_code => State::Native,
            Phase::Trace => State::Compiled,
            Phase::Interpreting if !frames.is_empty() => State::Interpreted,
            Phase::Interpreting | Phase::Host => State::Native,
        };

        let machine = Machine {
            registers,
            stack: Fixture { start: registers.sp(), bytes: copy.into() },
            entry,
            may_be_in_trace: in_machine_code || (in_trace && return_address == 0),
            is_gc64: self.functions.vocabulary().is_gc64,
        };
        let unwound = match (has(flag::STILL_ASLEEP), instruction) {
            (true, _) => self.state.asleep.clone(),
            (_, 0) => Unwound::default(),
            _ => self.libraries.unwind(&machine, self.names),
        };
        let is_whole = !has(flag::CUT) && failure.is_none();
        let is_native = has(flag::NATIVE) && !unwound.frames.is_empty();
        let mut stack = match is_native {
            true => self.spliced_stack(&frames, &marks, &unwound, is_whole, &loaded),
            false => {
                let stack = self.stack(&frames, is_whole);
                self.loading(stack, &loaded)
            }
        };
        if is_native && has(flag::IN_KERNEL) {
            let frame = self.names.kernel_frame(self.functions.out);
            stack = Some(self.functions.out.stack(stack, frame));
        }
        if matches!(measure, Measure::AllocatedBytes | Measure::LiveBytes)
            && state == State::Compiling
        {
            stack = Some(self.marker(stack, COMPILER));
        }
        let activity = match state {
            State::Unknown => failure.map(|it| it.reason().into()),
            _ if measure == Measure::WaitedNs && phase == Phase::Host => Some(IN_NGINX.into()),
            _ if measure != Measure::CpuNs => None,
            State::Gc => Some(activities::COLLECTING.into()),
            State::Compiling => Some(activities::COMPILING.into()),
            _ if has(flag::LEAVING_TRACE) => Some(activities::LEAVING_TRACE.into()),
            _ if !loaded.is_empty() => Some(activities::PARSING.into()),
            _ => {
                let called = self.libraries.code_at(called as usize, self.names);
                self.activity(unwound.routines(), called, &frames)
            }
        };
        let is_long = size.is_some_and(|size| size >= LEAST_SIZE);
        let builtin = || self.functions.native_name(frames.last()?.function);
        let activity = self.process.repetition.refine(activity, stack, is_long, builtin);
        // Only there do the small sizes tell something.
        let size =
            size.filter(|_| is_long || activity.is_some_and(|it| it == activities::REHASHING));
        let size = size.filter(|_| measure == Measure::CpuNs).map(|size| Size::of(size.into()));
        let activity = match activity {
            _ if !has(flag::IN_KERNEL) || state == State::Unknown => activity,
            Some(routine) if !activities::is_foreign(&routine) => {
                Some(format!("{routine} (kernel)").as_str().into())
            }
            _ => Some(Names::kernel_activity()),
        };
        if measure == Measure::WaitingNs {
            self.state.asleep = unwound;
        }
        let context =
            Context { thread: self.thread(), stack, state, site, activity, span: None, size };
        let metric = self.functions.out.metric(match measure {
            Measure::CpuNs | Measure::WaitingNs => Metric::time(Method::Sampled),
            Measure::WaitedNs => Metric::waited(Method::Sampled),
            Measure::AllocatedBytes => Metric::allocated(Method::Sampled),
            Measure::LiveBytes => Metric::live(),
        });
        let sample = Sample { at_ns, context, metric, count: 1, amount: weight as f64 };
        match measure {
            Measure::LiveBytes => self.keep_for_block(sample),
            _ => self.charge(sample, &spans),
        }
        if matches!(measure, Measure::CpuNs | Measure::WaitingNs) {
            self.state.latest = Some((sample, spans));
        }
        Some(())
    }

    /// Outermost first, and the mark of each.
    fn read_frames(&mut self, mut record: Cursor<'_>) -> (Vec<RawFrame>, Vec<u16>) {
        let read = Vec::from_iter(std::iter::from_fn(|| protocol::Frame::read(&mut record)));
        let frame = |protocol::Frame { function, pc, jit_off, entered }| {
            if let Some(lua) = self.functions.lua(function).filter(|_| jit_off != 0).cloned() {
                self.functions.id(function);
                lua.mark_jit_off(self.functions.out);
            }
            (RawFrame::at((function, pc), &self.functions), entered)
        };
        read.into_iter().rev().map(frame).unzip()
    }

    /// Puts the frames that are inlined at an address in the place of the innermost real one.
    fn site(
        &mut self,
        running: u16,
        address: u64,
        frames: &mut Vec<RawFrame>,
    ) -> Option<TraceSite> {
        let Some(number) = self.state.trace_at(address) else {
            // On the way out of the trace, in an exit stub or the VM's own code.
            self.warm_up(running);
            return Some(TraceSite {
                trace: self.state.traces.get(&running)?.id,
                snapshot: None,
                offset: None,
            });
        };
        self.warm_up(number);
        let trace = self.state.traces.get(&number)?;
        let Detail::Hot(attribution) = &trace.detail else {
            return Some(TraceSite { trace: trace.id, snapshot: None, offset: None });
        };
        let found = attribution.attribute((address - trace.code.start) as u32);
        if !found.frames.is_empty() {
            frames.pop();
            frames.extend(found.frames);
        }
        Some(TraceSite { trace: trace.id, snapshot: found.snapshot, offset: Some(found.offset) })
    }
}
