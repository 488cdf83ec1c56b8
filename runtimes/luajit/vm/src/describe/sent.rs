use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// What the decoder of one process has been sent.
pub struct Sent {
    pub(super) prototypes: Keys<8192>,
    pub(super) traces: Keys<16384>,
    pub(super) natives: Keys<1024>,
    pub(super) failed_searches: Keys<256>,
    /// The C function whose calls are named after their first argument, once it has been seen.
    pub(super) dispatcher: AtomicU64,
}

impl Sent {
    pub const fn nothing() -> Self {
        let (prototypes, traces, natives) = (Keys::new(), Keys::new(), Keys::new());
        Self {
            prototypes,
            traces,
            natives,
            failed_searches: Keys::new(),
            dispatcher: AtomicU64::new(0),
        }
    }
}

#[inline]
pub fn hash(seed: u64, words: &[u64]) -> u64 {
    let mix =
        |hash: u64, word: &u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    words.iter().fold(seed, mix)
}

const BUCKET_SHIFT: u32 = 40;

/// Puts a key in a bucket of one's own choice, out of at most 16,384.
#[inline]
pub fn key_in_bucket(bucket: usize, key: u64) -> u64 {
    const PLACE: u64 = 0x3fff << BUCKET_SHIFT;
    (key ^ key >> 32) & !PLACE | (bucket as u64) << BUCKET_SHIFT & PLACE
}

/// A forgetful set. Forgetting only costs a second sending. A thread that finds a key writes its
/// records after the one that the key stands for.
pub struct Keys<const BUCKETS: usize>([[AtomicU64; 4]; BUCKETS]);

impl<const BUCKETS: usize> Keys<BUCKETS> {
    const fn new() -> Self {
        Self([const { [const { AtomicU64::new(0) }; 4] }; BUCKETS])
    }

    fn bucket(&self, key: u64) -> &[AtomicU64; 4] {
        &self.0[(key >> BUCKET_SHIFT) as usize % BUCKETS]
    }

    #[inline]
    pub fn contains(&self, key: u64) -> bool {
        self.bucket(key).iter().any(|entry| entry.load(Acquire) == key)
    }

    /// The upper half, and so the bucket, is that of the identity, which is a key.
    fn versioned(identity: u64, version: u64) -> u64 {
        identity >> 32 << 32 | hash(identity, &[version]) >> 32
    }

    pub fn has_version(&self, identity: u64, version: u64) -> bool {
        self.contains(Self::versioned(identity, version))
    }

    /// Forgets what else was sent under this identity.
    pub fn set_version(&self, identity: u64, version: u64) {
        let key = Self::versioned(identity, version);
        match self.bucket(key).iter().find(|entry| entry.load(Relaxed) >> 32 == key >> 32) {
            Some(entry) => entry.store(key, Release),
            None => self.insert(key),
        }
    }

    pub fn insert(&self, key: u64) {
        // A read first would make a new page fault twice.
        self.bucket(key).iter().try_fold(key, |newer, entry| {
            Some(entry.swap(newer, AcqRel)).filter(|older| ![0, key].contains(older))
        });
    }
}
