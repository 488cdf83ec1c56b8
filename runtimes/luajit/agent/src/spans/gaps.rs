//! Chooses which of a server's many waits get a stack, and what each of those weighs.

const WINDOW_NS: u64 = 100_000_000;
const CHOSEN_PER_WINDOW: u64 = 300;

#[derive(Default)]
pub struct Gaps {
    /// A shorter wait is chosen by chance, in proportion to its length, and then weighs this much.
    weight_ns: u64,
    /// One that stands out this much is always chosen, so that a slow request has its stacks.
    long_ns: u64,
    window_start_ns: u64,
    count: u64,
    sum_ns: u64,
}

impl Gaps {
    pub fn weigh(&mut self, now_ns: u64, gap_ns: u64) -> Option<u64> {
        if now_ns - self.window_start_ns >= WINDOW_NS {
            let is_busy = self.count > CHOSEN_PER_WINDOW;
            let weight_ns = if is_busy { self.sum_ns / CHOSEN_PER_WINDOW } else { 0 };
            let long_ns = 3 * self.sum_ns / self.count.max(1);
            *self = Self { weight_ns, long_ns, window_start_ns: now_ns, count: 0, sum_ns: 0 };
        }
        (self.count, self.sum_ns) = (self.count + 1, self.sum_ns + gap_ns);
        if gap_ns >= self.weight_ns.min(self.long_ns) {
            return Some(gap_ns);
        }
        let random = now_ns.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16;
        (random % self.weight_ns < gap_ns).then_some(self.weight_ns)
    }
}

#[test]
fn few_of_many_waits_are_chosen_and_they_weigh_as_much_as_all() {
    let (mut gaps, mut sums, mut chosen) = (Gaps::default(), [0; 2], 0);
    for step in 0..1_000_000 {
        let kind = step as usize % 2;
        let weight = gaps.weigh(step * 10_007, [1_000_000, 3_000_000][kind]);
        sums[kind] += weight.unwrap_or(0);
        chosen += u64::from(weight.is_some());
    }
    assert!(chosen < 50_000, "{chosen}");
    for (sum, true_sum) in sums.into_iter().zip([5e11, 15e11]) {
        assert!((sum as f64 / true_sum - 1.0).abs() < 0.05, "{sums:?}");
    }
}
