//! What a process waits for. A `receive` keeps what it matches on in its function's frame: the
//! reference of a monitor, or a port.

use vmscope_target::memory::Memory;

use super::super::terms::{Term, is_local_port};
use super::exhibits::Processes;
use super::fields::{Snapshot, is_receive};
use super::monitors::Monitored;
use crate::wire::wait::Reason;

pub const MOST_FRAME_WORDS: usize = 24;

impl Processes {
    /// With the pid that it calls, or the name of the node. `stack` is the top of its stack.
    pub fn reason(
        &self,
        memory: Memory<'_>,
        process: &Snapshot,
        stack: &[usize],
    ) -> (Reason, Option<Term>) {
        if !is_receive(memory, process.resume) {
            return (if process.has_timer { Reason::Timer } else { Reason::Nothing }, None);
        }
        // Only a return address or a frame pointer has no tag.
        let frame = || {
            stack.iter().copied().take(MOST_FRAME_WORDS).take_while(|word: &usize| word & 0b11 != 0)
        };
        let references: Vec<_> =
            frame().filter_map(|term| self.monitors.reference(memory, term)).collect();
        let find = || self.monitors.find(&self.study.erts, memory, process.address, &references);
        match (!references.is_empty()).then(find).flatten() {
            Some(Monitored::Process(pid)) if pid != process.pid => (Reason::Call, Some(pid)),
            Some(Monitored::Node(name)) => (Reason::Node, Some(name)),
            Some(Monitored::Port) => (Reason::Port, None),
            _ if frame().any(is_local_port) => (Reason::Port, None),
            _ if references.is_empty() => (Reason::Message, None),
            _ => (Reason::Reply, None),
        }
    }

    /// As [`Identity::read`](crate::wire::identity::Identity::read) takes it.
    pub fn identity(&self, pid: Term) -> Option<Box<[u8]>> {
        self.identity_at(self.table.address_of(pid)?, pid)
    }

    pub fn identity_at(&self, address: usize, pid: Term) -> Option<Box<[u8]>> {
        let (erts, identities) = (&self.study.erts, self.study.identities.as_ref()?);
        let traits = identities.traits(erts, address).filter(|traits| traits.pid == pid)?;
        Some(identities.write(erts, &traits, &mut [0; _]).into())
    }
}
