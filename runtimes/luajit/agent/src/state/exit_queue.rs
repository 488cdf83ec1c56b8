//! Exits that wait to be counted. Between two exits the program pushes the table of counts out of
//! the cache, and many reads of it at once wait little longer than one.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub const PLACES: usize = 64;

/// Only the thread that runs the state adds. Any thread or signal handler may take.
pub struct ExitQueue {
    added: AtomicU32,
    taken: AtomicU32,
    keys: [AtomicU32; PLACES],
}

impl ExitQueue {
    pub const fn new() -> Self {
        Self {
            added: AtomicU32::new(0),
            taken: AtomicU32::new(0),
            keys: [const { AtomicU32::new(0) }; _],
        }
    }

    /// False if it is full.
    #[inline(always)]
    pub fn add(&self, key: u32) -> bool {
        let added = self.added.load(Relaxed);
        let has_room = added.wrapping_sub(self.taken.load(Acquire)) < PLACES as u32;
        if has_room {
            self.keys[added as usize % PLACES].store(key, Relaxed);
            self.added.store(added.wrapping_add(1), Release);
        }
        has_room
    }

    /// Leaves none of those that were added before the call.
    pub fn take<'a>(&self, keys: &'a mut [u32; PLACES]) -> &'a [u32] {
        let mut count = 0;
        _ = self.taken.fetch_update(Release, Acquire, |taken| {
            let added = self.added.load(Acquire);
            count = (added.wrapping_sub(taken) as usize).min(PLACES);
            for (key, place) in keys[..count].iter_mut().zip(taken as usize..) {
                *key = self.keys[place % PLACES].load(Relaxed);
            }
            (count > 0).then_some(added)
        });
        &keys[..count]
    }
}

#[test]
fn each_key_is_taken_once_by_one_of_two_threads() {
    const KEYS: u32 = 100_000;
    let first = u32::MAX - 100;
    let queue = ExitQueue { added: first.into(), taken: first.into(), ..ExitQueue::new() };
    let take = |all: &mut Vec<u32>| all.extend(queue.take(&mut [0; PLACES]));
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| (0..KEYS).for_each(|_| take(&mut theirs)));
        for key in 0..KEYS {
            while !queue.add(key) {
                take(&mut ours);
            }
        }
    });
    take(&mut ours);
    ours.extend(theirs);
    ours.sort_unstable();
    assert!(ours.into_iter().eq(0..KEYS));
}
