//! What one thread's handler keeps, and how it takes a sample.

use std::sync::Arc;

use vmscope_agent::timer::Tick;
use vmscope_journal::Control;
use vmscope_target::clock::{Tid, now_ns};

use super::copies::Copies;
use super::erts::c_stack_base;
use super::lookup::{Answers, Lookup};
use super::memory::Mapped;
use super::observe::{Experience, Observation, Vm};
use super::root;
use super::sink::{Draft, Owner, Sink, Taken};
use super::sizes::{Scene, Sizer};
use super::unwind::{CFrame, Trail};
use super::walk::Walker;
use crate::wire::routine::Routine;
use crate::wire::sample::Activity;

const MOST_ROOT_FRAMES: usize = 16;

/// What unwinding through every library needs.
#[derive(Clone)]
pub struct Native {
    pub copies: Arc<Copies>,
    /// Makes the copies.
    pub watcher: std::thread::Thread,
}

pub struct ThreadState {
    kind: Kind,
    native: Option<Native>,
    draft: Draft,
}

enum Kind {
    Scheduler(Box<Scheduler>),
    Other { thread: Tid, name: String, trail: Box<Trail> },
}

struct Scheduler {
    dirty: bool,
    experience: Experience,
    answers: Answers,
    walker: Walker,
    sizer: Sizer,
    /// Never grows beyond its first capacity.
    root: Vec<CFrame>,
    lacks_root: bool,
}

impl ThreadState {
    pub fn scheduler(dirty: bool, native: Option<Native>) -> Self {
        let scheduler = Scheduler {
            dirty,
            experience: Experience::new(),
            // A dirty scheduler sees the few places that call dirty NIFs.
            answers: Answers::new(if dirty { 128 } else { 2048 }),
            walker: Walker::new(),
            sizer: Sizer::new(),
            root: Vec::with_capacity(MOST_ROOT_FRAMES),
            lacks_root: !dirty && native.is_some(),
        };
        Self { kind: Kind::Scheduler(scheduler.into()), native, draft: Draft::new() }
    }

    pub fn other(thread: Tid, name: String, native: Native) -> Self {
        let kind = Kind::Other { thread, name, trail: Trail::new(256).into() };
        Self { kind, native: Some(native), draft: Draft::new() }
    }

    pub fn sample(&mut self, vm: &Vm, tick: &Tick<'_>, sinks: &[Arc<Sink>]) -> Option<()> {
        let blank = Taken {
            at_ns: now_ns(),
            weight_ns: tick.weight_ns,
            is_in_kernel: tick.is_in_kernel,
            activity: Activity::Native,
            routine: None,
            size: None,
            owner: Owner::Scheduler,
            leaf: None,
            called: &[],
            is_cut: false,
            erlang: &[],
            root: &[],
        };
        let (copies, seen) = (self.native.as_ref().map(|native| &*native.copies), &mut None);
        let taken = match &mut self.kind {
            Kind::Scheduler(scheduler) => scheduler.take(vm, tick, copies, seen, blank)?,
            Kind::Other { thread, name, trail } => {
                trail.stack.reset(Mapped::NOTHING);
                let unwound = vm.unwinder.unwind(*tick.registers, 0, copies, trail);
                Taken {
                    routine: unwound.routine,
                    owner: Owner::Thread(thread.0 as u32, name.as_bytes()),
                    leaf: trail.frames.first().copied(),
                    called: &trail.frames,
                    is_cut: !unwound.is_whole,
                    ..blank
                }
            }
        };
        for sink in sinks.iter().filter(|sink| sink.journal.control() == Control::On) {
            if sink.is_native || !matches!(taken.owner, Owner::Thread(..)) {
                sink.write(vm, &mut self.draft, &taken);
            }
        }
        // That is one `futex` call.
        self.native.as_ref().filter(|native| native.copies.has_missed())?.watcher.unpark();
        Some(())
    }
}

impl Scheduler {
    fn take<'a>(
        &'a mut self,
        vm: &Vm,
        tick: &Tick<'_>,
        copies: Option<&Copies>,
        seen: &'a mut Option<Observation>,
        blank: Taken<'a>,
    ) -> Option<Taken<'a>> {
        let Self { dirty, experience, answers, walker, sizer, root, lacks_root } = self;
        if std::mem::take(lacks_root) {
            let base = c_stack_base(vm.erts.scheduler_data()?);
            let found = root::find(&vm.unwinder, &vm.erts.image, base, &mut experience.trail);
            root.extend(found.iter().take(MOST_ROOT_FRAMES));
        }
        if *dirty {
            super::dirty::introduce(vm.erts);
        }
        let code = &mut Lookup::new(vm.erts, &vm.code, answers);
        let seen = &*seen.insert(vm.observe(*tick.registers, *dirty, copies, experience, code)?);
        let (erlang, instruction) = walker.walk(vm, code, seen);
        let frames = seen.unwound.map_or(&[][..], |_| &experience.trail.frames);
        let unwound = seen.unwound.unwrap_or_default();
        // A dirty scheduler runs no compiled code, so its C stack is in one piece.
        let (called, root) = match *dirty && unwound.is_whole {
            true => frames.split_at(unwound.under_landmark),
            false => (frames, &root[..]),
        };
        // Shared code handles small integers itself, and calls C for other numbers.
        let is_meant = |routine: &Routine| {
            !frames.is_empty() || !matches!(routine, Routine::Arithmetic | Routine::Bignum)
        };
        let routine = Routine::choose(instruction.filter(is_meant), unwound.routine);
        let scene = Scene { vm, registers: tick.registers, seen, routine, erlang, called: frames };
        let (routine, size) = sizer.measure(&scene);
        Some(Taken {
            activity: seen.activity,
            routine,
            size,
            owner: seen.process.as_ref().map_or(Owner::Scheduler, Owner::Process),
            leaf: frames.first().copied(),
            called,
            is_cut: seen.unwound.is_some_and(|unwound| !unwound.is_whole),
            erlang,
            root,
            ..blank
        })
    }
}
