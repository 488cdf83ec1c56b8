//! What `--heap` keeps for a state: the sampled blocks that have not been freed, and how many
//! collections there have been.

mod blocks;
mod collections;
mod odds;

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use vmscope_luajit_vm::describe::Sampler;

pub(super) use self::blocks::may_be_sampled;
pub use self::blocks::{Block, Blocks};
pub use self::collections::Collections;
pub use self::odds::{Odds, Site};

#[derive(Default)]
pub struct Live {
    pub collections: Collections,
    /// Up to the latest candidate.
    pub allocated_bytes: AtomicU64,
    /// Only ever tried. A host may have given this state's allocator to one on another thread.
    pub tracker: Mutex<Option<Box<Tracker>>>,
}

pub struct Tracker {
    pub sampler: Sampler,
    pub odds: Odds,
    /// What the tap's count of bytes was last set to.
    pub distance: i64,
    pub blocks: Blocks,
    /// The number of the latest block, and the tap's count of bytes just after it.
    pub latest: (u64, i64),
    /// The freed blocks that a full journal has not taken yet.
    pub unsent: Vec<Freed>,
}

#[derive(Clone, Copy)]
pub struct Freed {
    pub number: u64,
    pub is_collected: bool,
    /// The number of the block that has taken its place, or zero.
    pub successor: u64,
}
