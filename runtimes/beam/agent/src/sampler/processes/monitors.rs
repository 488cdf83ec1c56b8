//! Finds whom a reference monitors, in a process's tree of `ErtsMonLnkNode`.

use vmscope_target::memory::{Memory, Process};

use super::super::erts::Erts;
use super::super::memory::WORD;
use super::super::terms::{TAG_BITS, Term, boxed, is_local_pid, is_local_port};
use super::exhibits::{Exhibits, Shown};
use super::fields::COMMON_WORDS;

/// A server may monitor all of its clients.
const MOST_SEARCHED: usize = 32;
/// From `ref` to `dist`, in `ErtsMonitorDataExtended`.
const CONNECTION_AFTER_KEY: usize = 4;

/// Its parent, its children, and then the other end and the offset of its key.
type Node = [usize; 6];
/// The words after a reference's header.
pub type Reference = [usize; 2];

/// Positions are in words.
pub struct Monitors {
    root: usize,
    other_end: usize,
    reference_tag: usize,
}

pub enum Monitored {
    Process(Term),
    Port,
    /// With the atom that names it.
    Node(Term),
}

impl Monitors {
    pub fn calibrate(exhibits: &Exhibits<'_>, shown: &Shown) -> Option<Self> {
        let own = Process::own();
        let (memory, monitor) = (Memory::of(&own), exhibits.monitor.as_c_arg());
        let reference_tag = memory.read::<usize>(boxed(monitor)?)? % (1 << TAG_BITS);
        let layouts = (0..COMMON_WORDS)
            .flat_map(|root| [3, 4].map(|other_end| Self { root, other_end, reference_tag }));
        layouts.into_iter().find(|layout| {
            let address = shown.listener[layout.root];
            memory.read::<Node>(address).is_some_and(|node| {
                let key = memory.read(layout.key_at(address, &node));
                node[layout.other_end] == exhibits.host.as_c_arg()
                    && key.and_then(|key| layout.reference(memory, key))
                        == layout.reference(memory, monitor)
            })
        })
    }

    /// `None` for a term of another type.
    pub fn reference(&self, memory: Memory<'_>, term: Term) -> Option<Reference> {
        let [header, first, second]: [usize; 3] = memory.read(boxed(term)?)?;
        (header % (1 << TAG_BITS) == self.reference_tag).then_some([first, second])
    }

    fn key_at(&self, address: usize, node: &Node) -> usize {
        address + (node[self.other_end + 1] >> 16 & 0xffff)
    }

    /// What the process at this address monitors with one of these references.
    pub fn find(
        &self,
        erts: &Erts,
        memory: Memory<'_>,
        process: usize,
        references: &[Reference],
    ) -> Option<Monitored> {
        let mut unread = vec![memory.read::<usize>(process + self.root * WORD)?];
        for _ in 0..MOST_SEARCHED {
            let address = unread.pop()?;
            let node: Node = memory.read(address)?;
            let key_at = self.key_at(address, &node);
            let key = memory.read(key_at).and_then(|key| self.reference(memory, key));
            if key.is_some_and(|key| references.contains(&key)) {
                return match node[self.other_end] {
                    pid if is_local_pid(pid) => Some(Monitored::Process(pid)),
                    port if is_local_port(port) => Some(Monitored::Port),
                    _ => {
                        let connection = memory.read(key_at + CONNECTION_AFTER_KEY * WORD)?;
                        let name = memory.read(connection)?;
                        let is_node = erts.atom_text(name, &mut [0; 1024]).contains(&b'@');
                        is_node.then_some(Monitored::Node(name))
                    }
                };
            }
            unread.extend(node[1..3].iter().filter(|&&child| child != 0));
        }
        None
    }
}
