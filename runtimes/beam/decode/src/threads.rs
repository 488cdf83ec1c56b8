//! The threads of a sampled VM, by the numbers of their processes.

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_beam_agent::wire::identity::{Identity, KEPT_NS};
use vmscope_beam_agent::wire::sample::NO_PROCESS;
use vmscope_collect::Definition;
use vmscope_model::{StackId, ThreadId};

use crate::identities::Who;
use crate::output::Output;

/// The thread of the schedulers while they run no process.
pub const SCHEDULERS: &str = "schedulers";
/// A server can spawn without end. Past this many, the processes that have gone quiet are forgotten.
const MANY_THREADS: usize = 1 << 14;
const QUIET_NS: u64 = 2 * KEPT_NS;
/// Their processes are vmscope's, and too many to be named in notes.
const OBSERVERS: [&str; 2] = ["vmscope_gauges", "vmscope_inventory"];

#[derive(Default)]
pub struct Threads {
    known: FxHashMap<u64, Known>,
    /// Each stands for many processes of one kind and application.
    pools: FxHashMap<Who, ThreadId>,
    /// The pids of vmscope's own processes.
    left_out: Vec<String>,
    observers: FxHashSet<String>,
    latest_ns: u64,
}

pub struct Known {
    pub id: ThreadId,
    pub who: Who,
    /// That of its latest sample on a CPU.
    pub stack: Option<StackId>,
    latest_ns: u64,
}

impl Threads {
    pub fn leave_out(&mut self, pid: &str) {
        self.left_out.push(pid.into());
    }

    pub fn is_left_out(&self, pid: &str) -> bool {
        self.left_out.iter().any(|own| own == pid) || self.observers.contains(pid)
    }

    pub fn advance(&mut self, at_ns: u64) {
        self.latest_ns = self.latest_ns.max(at_ns);
    }

    pub fn find(&self, process: u64) -> Option<ThreadId> {
        self.known.get(&process).map(|known| known.id)
    }

    /// For a process of which perhaps only the pid is known.
    pub fn with_pid(&mut self, process: u64, pid: &str, out: &mut Output<'_>) -> &mut Known {
        let known = self.known.entry(process).or_insert_with(|| {
            let who = Who::new(if process == NO_PROCESS { SCHEDULERS } else { pid }, 0);
            Known { id: out.thread(None, &who), who, stack: None, latest_ns: 0 }
        });
        known.latest_ns = self.latest_ns;
        known
    }

    /// `None` for a process that is left out.
    pub fn identify(
        &mut self,
        process: u64,
        identity: Identity,
        out: &mut Output<'_>,
    ) -> Option<&Known> {
        if OBSERVERS.contains(&identity.module.as_str()) {
            self.observers.insert(identity.pid.clone());
        }
        if self.is_left_out(&identity.pid) || identity.module.is_empty() {
            return None;
        }
        let known = self.known.remove(&process);
        let mut who =
            known.as_ref().map_or_else(|| Who::new(&identity.pid, 0), |it| it.who.clone());
        who.learn(identity, out.leaders);
        let id = out.thread(known.as_ref().map(|known| (known.id, &known.who)), &who);
        let (stack, latest_ns) = (known.and_then(|known| known.stack), self.latest_ns);
        Some(self.known.entry(process).or_insert(Known { id, who, stack, latest_ns }))
    }

    /// The thread for all that are like this process.
    pub fn pool(&mut self, identity: Identity, out: &mut Output<'_>) -> (ThreadId, Who) {
        let mut who = Who::new("many", 0);
        let (registered_name, label) = Default::default();
        who.learn(Identity { registered_name, label, ..identity }, out.leaders);
        (*self.pools.entry(who.clone()).or_insert_with(|| out.thread(None, &who)), who)
    }

    pub fn forget_quiet(&mut self) {
        if self.known.len() > MANY_THREADS {
            self.known.retain(|_, known| self.latest_ns.saturating_sub(known.latest_ns) < QUIET_NS);
        }
        if self.observers.len() > MANY_THREADS {
            self.observers.clear();
        }
    }

    pub fn held(&self) -> impl Iterator<Item = Definition> {
        let threads = self.known.values().map(|known| known.id).chain(self.pools.values().copied());
        let stacks = self.known.values().filter_map(|known| known.stack);
        threads.map(Definition::from).chain(stacks.map(Definition::from))
    }
}
