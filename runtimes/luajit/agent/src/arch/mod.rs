//! The machine code that the agent puts into the VM. Each processor has a file with the same items.

#[macro_use]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod processor;

pub use self::processor::*;

pub const ENTRY_INDEX_BITS: u32 = 10;
pub const ENTRY_MULTIPLIER: u32 = 0x61c8_8647;
pub const ENTRY_ROTATION: u32 = 17;

/// Where the parts of the counting stubs' data are.
pub struct CountingData {
    pub previous: usize,
    pub entries_address: usize,
    pub entries: usize,
    pub on_miss: usize,
    pub original: usize,
}
