//! What differs between processors. Each has a file with the same items.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
mod processor;

pub use self::processor::*;

/// A thread's registers. Zero is unknown.
#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub pc: usize,
    /// By their numbers in DWARF.
    pub general: [usize; GENERAL_REGISTERS],
}

impl Registers {
    /// Those that unwinding needs.
    pub fn to_words(self) -> [u64; PRESERVED.len() + 2] {
        let preserved = |index: usize| self.general[PRESERVED[index - 2]];
        std::array::from_fn(|index| {
            [self.pc, self.sp()].get(index).copied().unwrap_or_else(|| preserved(index)) as u64
        })
    }

    pub fn from_words(mut next: impl FnMut() -> Option<u64>) -> Option<Self> {
        let mut registers = Self { pc: next()? as usize, ..Self::default() };
        for number in [STACK_POINTER].into_iter().chain(PRESERVED) {
            registers.general[number] = next()? as usize;
        }
        Some(registers)
    }

    pub fn sp(&self) -> usize {
        self.general[STACK_POINTER]
    }

    /// What the link register has, if there is one and it is known. A function that has saved it
    /// may have put anything there.
    pub fn link(&self) -> Option<usize> {
        Some(without_signature(self.general[LINK_REGISTER?])).filter(|address| *address != 0)
    }

    pub fn without_link(mut self) -> Self {
        LINK_REGISTER.inspect(|link| self.general[*link] = 0);
        self
    }

    /// The caller's, if this code has no frame. A stub in the procedure linkage table has none, and
    /// on aarch64 no unwind table either.
    pub fn after_return(self) -> Option<Self> {
        Some(Self { pc: self.link()?, ..self.without_link() })
    }
}
