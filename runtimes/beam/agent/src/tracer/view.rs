//! What one run knows about one process.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use rustler::Env;

use super::increment::{Identity, Increment};
use super::lock;
use super::run::Run;
use super::stack::{Position, Stack};
use super::terms::{Mfa, Word, atoms};
use super::tree::{Frame, Growth, Row, Tree};
use crate::sampler;
use crate::wire::identity;
use crate::wire::tree::{Marker, ROOT};
use crate::wire::wait::Reason;

/// How a run came to follow a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is about to call the profiled fun. Until then, nothing counts.
    Dormant,
    /// It calls the profiled fun.
    Caller,
    /// It is in a captured call, which the VM will report the end of.
    Captured,
    /// It is in a captured call, which ends when its stack is empty.
    CapturedLocally,
    Spawned,
    /// It was running already, with a stack that is not known.
    Existing,
}

/// An event of the process's own.
#[derive(Clone, Copy)]
pub enum Step {
    Call(Mfa, Position),
    ReturnTo(Option<Mfa>, Position),
    In(Option<Mfa>),
    Out { at: Option<Mfa>, why: Marker, depth: Option<u32> },
    Collecting(bool),
}

pub struct View {
    pub run: Arc<Run>,
    pub identity: Identity,
    pub role: Role,
    tree: Tree,
    stack: Stack,
    /// Where time goes while the stack is empty. Nowhere, if it is the root.
    outside: u32,
    /// Why it is not running.
    absence: Option<Frame>,
    is_collecting: bool,
    since_ns: u64,
    /// Calls of the current node that are in no row yet.
    calls: u64,
    has_called: bool,
    /// How often it has left its scheduler.
    pauses: u32,
    description: Option<Box<[u8]>>,
    shown_modules: FxHashMap<Word, bool>,
}

impl View {
    pub fn new(run: &Arc<Run>, pid: Word, call: u32, role: Role, now_ns: u64) -> Self {
        let mut view = Self {
            identity: Identity { thread: run.next_thread(), pid, name: None, call },
            run: run.clone(),
            role,
            tree: Tree::new(run.timeline),
            stack: Stack::new(ROOT),
            outside: ROOT,
            absence: (role == Role::Spawned).then_some(Frame::Marker(Marker::Preempted)),
            is_collecting: false,
            since_ns: now_ns,
            calls: 0,
            has_called: role == Role::Captured,
            pauses: 0,
            description: None,
            shown_modules: FxHashMap::default(),
        };
        match &run.capture {
            Some(capture) if role == Role::Captured => {
                view.stack.node = view.tree.child(ROOT, Frame::Function(capture.function));
                view.calls = 1;
            }
            _ if run.filter.is_some() && !run.everyone => view.show_untraced(),
            _ => {}
        }
        view
    }

    fn show_untraced(&mut self) {
        self.outside = self.tree.child(ROOT, Frame::Marker(Marker::Untraced));
    }

    pub fn wake(&mut self, now_ns: u64) {
        (self.role, self.since_ns) = (Role::Caller, now_ns);
    }

    /// Whether events are the profiled code's, rather than those of getting to it.
    pub fn is_under_way(&self) -> bool {
        self.has_called || self.role == Role::Spawned
    }

    pub fn has_returned(&self) -> bool {
        self.role == Role::CapturedLocally && self.stack.is_empty()
    }

    #[inline]
    pub fn step(&mut self, env: Env<'_>, step: Step, now_ns: u64) {
        if self.role == Role::Dormant {
            return;
        }
        self.settle(now_ns);
        match step {
            Step::Call(function, position) => {
                let is_shown = self.shows(env, function);
                self.stack.call(&mut self.tree, function, is_shown, position);
                self.calls = is_shown.into();
                self.has_called = true;
                self.absence = None;
            }
            Step::ReturnTo(function, position) => {
                self.stack.return_to(&self.tree, position);
                self.locate(function);
            }
            Step::In(function) => {
                self.absence = None;
                self.locate(function);
            }
            Step::Out { at, why, depth } => {
                if identity::is_due(self.pauses) {
                    self.describe();
                }
                self.pauses = self.pauses.wrapping_add(1);
                self.absence = Some(self.explain(why));
                self.stack.unwind_to(depth.unwrap_or(u32::MAX));
                self.locate(at);
            }
            Step::Collecting(is_collecting) => self.is_collecting = is_collecting,
        }
    }

    fn explain(&self, why: Marker) -> Frame {
        let is_wanted = why == Marker::Sleep && !self.run.timeline;
        match is_wanted.then(|| sampler::why_it_sleeps(self.identity.pid.number())).flatten() {
            // The decoder cannot tell this from the stack, which has the tail callers too.
            Some((Reason::Message, _))
                if self.identity.call == 0 && self.stack.is_outermost(&self.tree) =>
            {
                Frame::Sleep(Reason::Nothing, 0)
            }
            Some((reason, called)) => {
                let number = |term| lock(&self.run.progress.subjects).number(term);
                Frame::Sleep(reason, called.map_or(0, number))
            }
            None => Frame::Marker(why),
        }
    }

    /// It has an effect only while the process itself is running.
    fn describe(&mut self) {
        if !self.run.timeline {
            let read = sampler::identify_running(self.identity.pid.number());
            self.description = read.or(self.description.take());
        }
    }

    /// A process that was running before the trace can be in a function that it was not seen
    /// to call. Until it calls one, it has only been woken by signals, and is left out as idle.
    #[inline]
    fn locate(&mut self, function: Option<Mfa>) {
        let is_lost = self.stack.node == ROOT && self.role == Role::Existing && self.has_called;
        if is_lost && self.run.filter.is_none() {
            let node = |function| self.tree.child(ROOT, Frame::Function(function));
            self.outside = function.map_or(ROOT, node);
        }
    }

    #[inline]
    fn shows(&mut self, env: Env<'_>, function: Mfa) -> bool {
        if function.module == atoms::vmscope_nif().into() {
            return false;
        }
        let Some(filter) = &self.run.filter else { return true };
        let is_shown = *self.shown_modules.entry(function.module).or_insert_with(|| {
            let matches = filter.matches(&function.module.text(env));
            if !matches {
                filter.note_stray(function.module);
            }
            matches
        });
        let is_shown = is_shown || self.run.captures(function);
        if is_shown && self.outside == ROOT {
            self.show_untraced();
        }
        is_shown
    }

    /// Charges the time since the last event to the stack that was current during it.
    #[inline]
    pub fn settle(&mut self, now_ns: u64) {
        let at_ns = self.since_ns;
        let end_ns = at_ns.max(now_ns);
        self.since_ns = end_ns;
        let (time_ns, calls) = (end_ns - at_ns, std::mem::take(&mut self.calls));
        let node = if self.stack.node == ROOT { self.outside } else { self.stack.node };
        if node == ROOT || self.role == Role::Dormant || self.run.is_paused() {
            return;
        }
        match if self.is_collecting { Some(Frame::Marker(Marker::Gc)) } else { self.absence } {
            None => self.tree.charge(Row { node, at_ns, end_ns, time_ns, calls }),
            Some(marker) => {
                let node = self.tree.child(node, marker);
                self.tree.charge(Row { node, at_ns, end_ns, time_ns, calls: 0 });
            }
        }
    }

    /// What is new, if anything. A long wait is reported now and then rather than at each drain.
    pub fn take(&mut self, now_ns: u64) -> Option<Increment> {
        const LONG_NS: u64 = 1_000_000_000;
        if now_ns.saturating_sub(self.since_ns) >= LONG_NS {
            self.settle(now_ns);
        }
        self.stack.shrink();
        let growth = self.tree.has_rows().then(|| self.tree.take())?;
        Some(Increment {
            identity: self.identity,
            description: self.description.take(),
            growth,
            is_last: false,
        })
    }

    /// Without the cost of finding out who the process is.
    pub fn into_growth(mut self, now_ns: u64) -> Growth {
        self.settle(now_ns);
        self.tree.take()
    }

    pub fn close(mut self, now_ns: u64) -> Increment {
        self.settle(now_ns);
        self.describe();
        Increment {
            identity: self.identity,
            description: self.description,
            growth: self.tree.take(),
            is_last: true,
        }
    }
}
