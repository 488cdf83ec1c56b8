//! Chooses the blocks to sample. A sample costs a walk of the stack, and a leak is often a small
//! part of what is allocated. So every few kilobytes make a candidate, which costs little, and the
//! samples are shared out evenly among the places that allocate. A busy place's weigh more.

use vmscope_luajit_vm::describe::hash;

const SITES: usize = 1024;
const WINDOW_NS: u64 = 25_000_000;
/// In a window, at first.
const WANTED_CANDIDATES: f64 = 1000.0;
const WANTED_SAMPLES: f64 = 75.0;
/// A longer run has more time to find a leak: by then half as many are wanted, later a sixth.
const HALF_AFTER_NS: f64 = 2e9;
const MOST_THRIFT: f64 = 6.0;
const MEAN_BYTES: [f64; 2] = [2048.0, 1048576.0];
const QUOTA: [f64; 2] = [0.05, 128.0];
/// A site with more sampled blocks than this gets fewer and fewer new ones.
const MANY_BLOCKS: f64 = 384.0;

/// A hash of where a block is allocated, and of its size.
#[derive(Clone, Copy)]
pub struct Site(u16);

impl Site {
    pub fn of(place: [u64; 2], bytes: usize) -> Self {
        const LARGEST_OBJECT_BYTES: usize = 128;
        let class =
            if bytes <= LARGEST_OBJECT_BYTES { bytes / 8 } else { 16 + bytes.ilog2() as usize };
        Self((hash(class as u64, &place) >> (64 - SITES.ilog2())) as u16)
    }
}

pub struct Odds {
    random: u64,
    /// The mean distance between candidates: for the next one, and for the one that is awaited.
    mean_bytes: [f64; 2],
    /// All of a site's candidates are sampled while it has had no more than this of late.
    quota: f64,
    /// For each site: its candidates, halved with each window, and its blocks that are not freed.
    sites: [(u32, u32); SITES],
    start_ns: u64,
    window_start_ns: u64,
    candidates: u32,
    samples: u32,
}

impl Odds {
    pub fn new(now_ns: u64) -> Self {
        Self {
            random: now_ns,
            mean_bytes: [MEAN_BYTES[0]; 2],
            quota: QUOTA[1],
            sites: [(0, 0); SITES],
            start_ns: now_ns,
            window_start_ns: now_ns,
            candidates: 0,
            samples: 0,
        }
    }

    /// Above 0, and at most 1.
    fn uniform(&mut self) -> f64 {
        self.random =
            self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.random >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    /// To the next candidate. Exponential, so that no pattern of allocations keeps in step with it.
    pub fn distance(&mut self) -> i64 {
        self.mean_bytes[1] = self.mean_bytes[0];
        (-self.uniform().ln() * self.mean_bytes[1]) as i64
    }

    /// If this candidate is to be sampled: the bytes that it stands for.
    pub fn choose(
        &mut self,
        site: Site,
        bytes: usize,
        now_ns: impl FnOnce() -> u64,
    ) -> Option<u64> {
        const CANDIDATES_PER_CLOCK: u32 = 16;
        self.candidates += 1;
        let (recent, blocks) = &mut self.sites[usize::from(site.0)];
        *recent = recent.saturating_add(1);
        let crowding = f64::from(*blocks) / MANY_BLOCKS;
        let thinning = (f64::from(*recent) / self.quota).max(1.0) * (1.0 + crowding * crowding);
        let size = bytes as f64 / self.mean_bytes[1];
        let as_candidate = -(-size).exp_m1();
        let as_sample = as_candidate.min(size / thinning);
        let is_chosen = self.uniform() * as_candidate <= as_sample;
        self.samples += u32::from(is_chosen);
        if is_chosen || self.candidates.is_multiple_of(CANDIDATES_PER_CLOCK) {
            self.adapt(now_ns());
        }
        is_chosen.then(|| (bytes as f64 / as_sample).round() as u64)
    }

    pub fn count_block(&mut self, site: Site, change: i32) {
        let (_, blocks) = &mut self.sites[usize::from(site.0)];
        *blocks = blocks.saturating_add_signed(change);
    }

    /// At the end of a window, which comes early if it has had far too much.
    fn adapt(&mut self, now_ns: u64) {
        let windows = now_ns.saturating_sub(self.window_start_ns).max(1) as f64 / WINDOW_NS as f64;
        let age_ns = now_ns.saturating_sub(self.start_ns) as f64;
        let thrift = (1.0 + age_ns / HALF_AFTER_NS).min(MOST_THRIFT);
        let candidates = thrift * f64::from(self.candidates) / WANTED_CANDIDATES;
        let samples = thrift * f64::from(self.samples) / WANTED_SAMPLES;
        if windows < 1.0 && candidates.max(samples) < 4.0 {
            return;
        }
        let excess = |share: f64| (share / windows).clamp(0.5, 4.0);
        self.mean_bytes[0] =
            (self.mean_bytes[0] * excess(candidates)).clamp(MEAN_BYTES[0], MEAN_BYTES[1]);
        self.quota = (self.quota / excess(samples)).clamp(QUOTA[0], QUOTA[1]);
        self.sites.iter_mut().for_each(|(recent, _)| *recent >>= (windows as u32).min(31));
        (self.window_start_ns, self.candidates, self.samples) = (now_ns, 0, 0);
    }
}

#[test]
fn a_rare_site_is_weighed_well_beside_a_busy_one() {
    const ALLOCATIONS: u64 = 30_000_000;
    const NS_EACH: u64 = 30;
    let sites =
        [(1, 64), (2, 64), (3, 50_000)].map(|(place, bytes)| (Site::of([place, 0], bytes), bytes));
    let (mut truth, mut found) = ([0; 3], [0; 3]);
    for seed in 0..6 {
        let (mut odds, mut samples) = (Odds::new(seed), 0);
        let mut to_go = odds.distance();
        for turn in 0..ALLOCATIONS {
            let index = (0..3).rfind(|it| turn % [1, 500, 100_001][*it] == 0).unwrap();
            let (site, bytes) = sites[index];
            truth[index] += bytes as u64;
            to_go -= bytes as i64;
            if to_go < 0 {
                let weight = odds.choose(site, bytes, || turn * NS_EACH);
                found[index] += weight.unwrap_or(0);
                samples += u64::from(weight.is_some());
                to_go = odds.distance();
            }
        }
        let most = 2 * WANTED_SAMPLES as u64 * ALLOCATIONS * NS_EACH / WINDOW_NS;
        assert!(samples < most, "{samples}");
    }
    for (found, truth) in found.into_iter().zip(truth) {
        assert!((0.9..1.1).contains(&(found as f64 / truth as f64)), "{found} of {truth}");
    }
}
