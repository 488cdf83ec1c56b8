use std::ops::Range;

use vmscope_luajit_vm::structures::*;
use vmscope_target::arch::Registers;
use vmscope_target::memory::{Image, Memory};

/// One Lua state in a copy of its process.
#[derive(Clone, Copy)]
pub struct Vm<'a> {
    pub image: &'a Image,
    pub layout: &'a Layout,
    pub shape: Shape,
    /// The addresses of its `global_State` and its registry.
    pub global: usize,
    pub registry: usize,
    /// Those of each thread of the process.
    pub registers: &'a [Registers],
}

impl<'a> Vm<'a> {
    #[inline]
    pub fn memory(self) -> Heap<'a> {
        Heap { bytes: Memory::of(self.image), shape: self.shape }
    }

    pub fn global(self) -> Global<'a> {
        Global { address: self.global, memory: self.memory() }
    }

    #[inline]
    pub fn table(self, address: usize) -> Table<'a> {
        Table { address, memory: self.memory() }
    }

    /// `None` if the state has been closed.
    pub fn collector(self) -> Option<Collector<'a>> {
        Collector::find(self.global())
    }

    #[inline]
    pub(crate) fn values(self, slots: Range<usize>) -> impl Iterator<Item = Value> + use<'a> {
        let (memory, slots) = (self.memory(), self.image.slice(slots).as_chunks().0);
        slots.iter().map(move |slot| Value::new(memory, u64::from_le_bytes(*slot)))
    }

    /// The keys and values of a hash part, without the nodes that are not in use.
    #[inline]
    pub(crate) fn entries(
        self,
        nodes: Range<usize>,
    ) -> impl Iterator<Item = (Value, Value)> + use<'a> {
        let (memory, nodes) = (self.memory(), self.image.slice(nodes).as_chunks::<NODE_BYTES>().0);
        nodes.iter().filter_map(move |node| {
            let [value, key, _] = node.as_chunks().0 else { return None };
            let read = |slot: &[u8; SLOT_BYTES]| Value::new(memory, u64::from_le_bytes(*slot));
            Some((read(key), read(value))).filter(|(_, value)| !value.is_nil())
        })
    }

    /// `None` if it is no string, or a longer one.
    pub(crate) fn text(self, address: usize, most_bytes: usize) -> Option<&'a [u8]> {
        let bytes = Text::at(self.memory(), address)?.start(most_bytes + 1)?;
        (bytes.len() <= most_bytes).then(|| self.image.slice(bytes))
    }
}
