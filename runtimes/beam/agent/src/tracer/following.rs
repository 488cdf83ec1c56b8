//! How a run takes processes up and lets them go, and what it gathers from their views.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use rustler::{Encoder, Env, Term};
use vmscope_target::clock::now_ns;

use super::capture::Call;
use super::filter::Filter;
use super::increment::Increment;
use super::lock;
use super::run::{Run, change_runs};
use super::terms::{Word, atoms};
use super::tracees::{self, Shard};
use super::view::{Role, View};
use crate::wire::Batch;

impl Run {
    pub(super) fn owns(&self, view: &View) -> bool {
        view.run.id == self.id
    }

    /// Holding the shard keeps the answer true until a view is added: `stop` will find that view.
    pub(super) fn may_follow(&self, shard: &mut Shard, pid: Word) -> bool {
        !self.progress.is_stopped.load(SeqCst)
            && !shard.views(pid).iter().any(|view| self.owns(view))
    }

    pub(super) fn follow(self: &Arc<Self>, pid: Word, name: Option<Word>, call: u32, role: Role) {
        let mut shard = tracees::shard(pid);
        if self.may_follow(&mut shard, pid)
            && self.capture.as_ref().is_none_or(|capture| capture.join(call, pid))
        {
            let mut view = View::new(self, pid, call, role, now_ns());
            view.identity.name = name;
            shard.add(view);
        }
    }

    /// Keeps what a process that is no longer followed has left.
    pub(super) fn close(&self, view: View, now_ns: u64) {
        let increment = view.close(now_ns);
        match &self.capture {
            Some(capture) => self.keep(capture.hold(increment)),
            None => self.keep([increment]),
        }
    }

    /// `last` are the increments of the processes that were in it until its end.
    fn keep_call(&self, call: Call, mut last: Vec<Increment>, now_ns: u64) {
        last.extend(call.closed);
        let caller = last.iter().find(|increment| increment.identity.pid == call.caller);
        let mut durations = lock(&self.progress.durations);
        if let Some(caller) = caller.filter(|_| !self.timeline) {
            durations.keep(caller.identity, call.began_ns, now_ns);
        }
        self.keep(last);
    }

    /// A captured call shows once it has ended, since it may turn out too quick to keep.
    pub fn drain(&self, out: &mut Batch) {
        let mut encoder = lock(&self.progress.encoder);
        let mut increments = Vec::new();
        if self.capture.is_none() {
            for mut shard in tracees::shards() {
                let (views, now_ns) = (shard.all_views().filter(|view| self.owns(view)), now_ns());
                increments.extend(views.filter_map(|view| view.take(now_ns)));
            }
        }
        let mut durations = lock(&self.progress.durations);
        increments.append(&mut lock(&self.progress.closed));
        let (quick, calls) = durations.take();
        drop(durations);
        increments.extend(quick);
        out.0.append(&mut lock(&self.progress.notes).0);
        let captured = self.capture.as_ref().map(|capture| capture.function);
        encoder.encode(captured, increments, calls, &self.progress.subjects, out);
    }

    pub fn set_paused(&self, is_paused: bool) {
        let now_ns = now_ns();
        for mut shard in tracees::shards() {
            shard.all_views().filter(|view| self.owns(view)).for_each(|view| view.settle(now_ns));
        }
        self.progress.is_paused.store(is_paused, Relaxed);
    }

    pub fn stop(&self) {
        let now_ns = now_ns();
        let was_stopped = self.progress.is_stopped.swap(true, SeqCst);
        change_runs(|runs| runs.retain(|run| run.id != self.id));
        for mut shard in tracees::shards() {
            for view in shard.remove_from_all(|view| self.owns(view)) {
                self.close(view, now_ns);
            }
        }
        if let Some(capture) = &self.capture {
            for call in capture.cut_short(now_ns) {
                self.keep_call(call, Vec::new(), now_ns);
            }
            if let Some(message) = capture.shortfall().filter(|_| !was_stopped) {
                self.warn("capture-incomplete".into(), message);
            }
        }
        if let Some(message) =
            self.filter.as_ref().and_then(Filter::misses).filter(|_| !was_stopped)
        {
            self.warn("unmatched-modules".into(), message);
        }
    }
}

/// False if the call is not wanted, or the process is a part of a captured call already.
pub fn begin_call(run: &Arc<Run>, pid: Word, role: Role) -> bool {
    let Some(capture) = run.capture.as_ref().filter(|_| !run.is_paused()) else { return false };
    let (mut shard, now_ns) = (tracees::shard(pid), now_ns());
    let call = run.may_follow(&mut shard, pid).then(|| capture.admit(pid, now_ns)).flatten();
    call.map(|call| shard.add(View::new(run, pid, call, role, now_ns))).is_some()
}

/// Ends the call that `view` made. `outcome` is `{returned, Value}`, `{raised, Class, Reason}`
/// or `unknown`.
pub fn end_call<'a>(env: Env<'a>, view: View, outcome: Term<'a>, now_ns: u64) {
    let (run, identity) = (view.run.clone(), view.identity);
    let Some(capture) = &run.capture else { return };
    let Some((call, is_kept)) = capture.finish(identity.call, now_ns) else { return };
    let is_member = |view: &View| run.owns(view) && view.identity.call == identity.call;
    let spawned = call.members.iter().filter_map(|&pid| tracees::shard(pid).remove(pid, is_member));
    let views: Vec<View> = [view].into_iter().chain(spawned).collect();
    if !is_kept {
        // Nobody drains a timeline.
        if !run.timeline {
            let mut durations = lock(&run.progress.durations);
            durations.pass(call.began_ns, now_ns);
            if !capture.is_slow(&call, now_ns) {
                let last = views.into_iter().map(|view| view.into_growth(now_ns));
                let growths = last.chain(call.closed.into_iter().map(|it| it.growth));
                growths.for_each(|growth| durations.add_quick(identity, growth));
            }
        }
        return;
    }
    run.keep_call(call, views.into_iter().map(|view| view.close(now_ns)).collect(), now_ns);
    // A receiver that has died has stopped the run, or is about to.
    if let Some(to) = &capture.report_to {
        let outcome = if capture.with_result { outcome } else { atoms::unknown().encode(env) };
        let _ = env.send(to, (atoms::vmscope_call(), identity.call, identity.pid, outcome));
    }
    if capture.deliver() {
        let _ = env.send(&capture.server, (atoms::captured(), run.id));
    }
}
