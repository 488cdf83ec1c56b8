//! How the kernel hands over a thread's registers. Each processor has a file with the same items.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
mod processor;

pub use self::processor::*;
