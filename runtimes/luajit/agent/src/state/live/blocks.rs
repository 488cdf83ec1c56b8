//! The sampled blocks, by address. Every free asks for one, so a filter stands in front of them.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::odds::Site;

/// How many blocks of any state have each slot. A count that reaches its limit stays there.
static FILTER: [AtomicU8; 1 << 16] = [const { AtomicU8::new(0) }; _];

/// Neighbours share a line of the cache, since the collector frees them one after the other.
#[inline(always)]
fn slot(address: usize) -> &'static AtomicU8 {
    &FILTER[(address >> 4 ^ address >> 20) % FILTER.len()]
}

#[inline(always)]
pub fn may_be_sampled(address: usize) -> bool {
    slot(address).load(Relaxed) != 0
}

fn count(address: usize, change: i8) {
    let changed = |count: u8| (count < u8::MAX).then(|| count.saturating_add_signed(change));
    let _is_at_its_limit = slot(address).fetch_update(Relaxed, Relaxed, changed);
}

#[derive(Clone, Copy)]
pub struct Block {
    /// As the decoder knows it. Never zero.
    pub number: u64,
    pub site: Site,
}

#[derive(Default)]
pub struct Blocks(FxHashMap<usize, Block>);

impl Blocks {
    /// `None` for want of memory.
    pub fn make_room(&mut self) -> Option<()> {
        self.0.try_reserve(1).ok()
    }

    /// Gives the block that had this address, if that was freed unseen.
    pub fn insert(&mut self, address: usize, block: Block) -> Option<Block> {
        let old = self.0.insert(address, block);
        count(address, old.is_none().into());
        old
    }

    pub fn remove(&mut self, address: usize) -> Option<Block> {
        self.0.remove(&address).inspect(|_| count(address, -1))
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        self.0.keys().for_each(|address| count(*address, -1));
    }
}
