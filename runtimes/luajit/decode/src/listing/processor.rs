//! A recording of any processor is listed on any other.

use std::sync::LazyLock;

use vmscope_model::{MachineCode, Name, Process, Profile, Trace};

use super::row::Row;
use super::{aarch64, x86_64};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Processor {
    X86_64,
    Aarch64,
    /// A later release's. Its machine code is not listed.
    Unknown,
}

impl Processor {
    fn named(name: &str) -> Self {
        match name {
            "x86_64" => Self::X86_64,
            "aarch64" => Self::Aarch64,
            _ => Self::Unknown,
        }
    }

    /// That of every journal.
    pub fn own() -> Self {
        Self::named(vmscope_target::arch::NAME)
    }

    pub fn of(profile: &Profile, trace: &Trace) -> Self {
        let process = profile.process_of(trace.thread);
        process.setting(Process::ARCHITECTURE).map_or(Self::X86_64, Self::named)
    }

    /// By LuaJIT's numbers.
    pub fn registers(self) -> &'static [Name] {
        static X86_64: LazyLock<Vec<Name>> = LazyLock::new(x86_64::registers);
        static AARCH64: LazyLock<Vec<Name>> = LazyLock::new(aarch64::registers);
        match self {
            Self::X86_64 => &X86_64,
            Self::Aarch64 => &AARCH64,
            Self::Unknown => &[],
        }
    }

    pub(super) fn rows(self, code: &MachineCode) -> Vec<Row> {
        match self {
            Self::X86_64 => x86_64::rows(code),
            Self::Aarch64 => aarch64::rows(code),
            Self::Unknown => Vec::new(),
        }
    }
}
