//! Capturing calls of one function, with the processes that they spawn.

use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};
use rustler::LocalPid;

use super::increment::Increment;
use super::lock;
use super::terms::{Mfa, Word};

pub struct Capture {
    pub function: Mfa,
    pub wanted: u32,
    pub slower_than_ns: u64,
    /// Calls also begin at ordinary call events. The function's module was not loaded at the
    /// start, and its first calls come sooner than a meta pattern can be set.
    pub is_local: bool,
    /// Is told of the last call.
    pub server: LocalPid,
    /// The profiler's own processes, which may call the function too.
    pub except: Vec<Word>,
    /// Is told of each call that is kept.
    pub report_to: Option<LocalPid>,
    /// The report holds the call's result, which is a copy that may be large.
    pub with_result: bool,
    pub calls: Mutex<Calls>,
}

#[derive(Default)]
pub struct Calls {
    begun: u32,
    kept: u32,
    /// Those of the kept calls that can be drained by now.
    delivered: u32,
    unfinished: usize,
    open: FxHashMap<u32, Call>,
}

pub struct Call {
    pub began_ns: u64,
    pub caller: Word,
    /// The processes that are still followed.
    pub members: FxHashSet<Word>,
    pub closed: Vec<Increment>,
}

impl Capture {
    /// A new call's number, unless enough are under way.
    pub fn admit(&self, pid: Word, now_ns: u64) -> Option<u32> {
        let mut calls = lock(&self.calls);
        let promised = if self.slower_than_ns == 0 { calls.begun } else { calls.kept };
        if promised >= self.wanted || self.except.contains(&pid) {
            return None;
        }
        calls.begun = calls.begun.checked_add(1).unwrap_or(1);
        let (number, members) = (calls.begun, [pid].into_iter().collect());
        calls
            .open
            .insert(number, Call { began_ns: now_ns, caller: pid, members, closed: Vec::new() });
        Some(number)
    }

    /// False if the call has ended.
    pub fn join(&self, call: u32, pid: Word) -> bool {
        lock(&self.calls).open.get_mut(&call).map(|call| call.members.insert(pid)).is_some()
    }

    /// Keeps an increment until its call has ended. The result is what to keep for good.
    pub fn hold(&self, increment: Increment) -> Option<Increment> {
        let mut calls = lock(&self.calls);
        let Some(call) = calls.open.get_mut(&increment.identity.call) else {
            return (self.slower_than_ns == 0).then_some(increment);
        };
        call.members.remove(&increment.identity.pid);
        call.closed.push(increment);
        None
    }

    /// The call, and whether it is kept.
    pub fn finish(&self, call: u32, now_ns: u64) -> Option<(Call, bool)> {
        let calls = &mut *lock(&self.calls);
        let call = calls.open.remove(&call)?;
        let is_kept = self.keeps(&mut calls.kept, &call, now_ns);
        Some((call, is_kept))
    }

    /// Counts a kept call that can now be drained. True for the last.
    pub fn deliver(&self) -> bool {
        let mut calls = lock(&self.calls);
        calls.delivered += 1;
        calls.delivered == self.wanted
    }

    pub fn is_slow(&self, call: &Call, now_ns: u64) -> bool {
        now_ns.saturating_sub(call.began_ns) >= self.slower_than_ns
    }

    /// Counts the call if it is to be kept.
    fn keeps(&self, kept: &mut u32, call: &Call, now_ns: u64) -> bool {
        let is_kept = self.is_slow(call, now_ns) && *kept < self.wanted;
        *kept += u32::from(is_kept);
        is_kept
    }

    /// The calls that are still under way, as far as they have come. The one that never returns
    /// may be the very one that was wanted.
    pub fn cut_short(&self, now_ns: u64) -> Vec<Call> {
        let calls = &mut *lock(&self.calls);
        let mut open: Vec<Call> = calls.open.drain().map(|(_, call)| call).collect();
        open.sort_by_key(|call| call.began_ns);
        open.retain(|call| self.keeps(&mut calls.kept, call, now_ns));
        calls.unfinished += open.len();
        open
    }

    /// Tells the user why there is less than was asked for, if there is.
    pub fn shortfall(&self) -> Option<String> {
        let Calls { begun, kept, unfinished, .. } = *lock(&self.calls);
        let noun = if self.wanted == 1 { "call" } else { "calls" };
        let mut message = format!("Captured {kept} of {} {noun}.", self.wanted);
        if begun == 0 {
            message += " The function was not called: check its module, name and arity.";
        } else if begun > kept && kept < self.wanted {
            message += &format!(" Quicker than the limit: {}.", begun - kept);
        }
        if unfinished > 0 {
            message += &format!(" Still running when the recording ended: {unfinished}.");
        }
        (kept < self.wanted || unfinished > 0).then_some(message)
    }
}
