//! Divides a thread's time off the CPU into waiting and being ready to run.

/// What the kernel has counted for a thread.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_ns: u64,
    /// Time in a run queue. It is counted when the thread gets a CPU.
    pub queued_ns: u64,
}

impl Usage {
    /// From the thread's `schedstat`, whose CPU time lags by up to a scheduler tick.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut numbers = str::from_utf8(text).ok()?.split(' ').map(|word| word.parse().ok());
        Some(Self { cpu_ns: numbers.next()??, queued_ns: numbers.next()?? })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OffCpu {
    pub runnable_ns: u64,
    pub waiting_ns: u64,
}

/// Weighs the looks at one thread so that its states add up to its life.
#[derive(Default)]
pub struct Account {
    last: Option<Usage>,
    /// Time off the CPU that nothing has been charged with. Below zero if too much was.
    balance_ns: i64,
    /// What was charged as runnable before the kernel had counted it.
    advance_ns: u64,
    looks_since_sleep: u32,
}

impl Account {
    /// A thread that is never seen asleep has lost the rest to a hypervisor, or is still queued.
    const SLEEPLESS_LOOKS: u32 = 100;
    /// A correction is spread over so many looks, so that it favours no place of waiting.
    const SPREAD: i64 = 8;

    /// For a sleep that was over before its stack could be read.
    pub fn note_short_sleep(&mut self) {
        self.looks_since_sleep = 0;
    }

    pub fn look(&mut self, elapsed_ns: u64, usage: Usage, is_asleep: bool) -> OffCpu {
        let last = self.last.replace(usage).unwrap_or(usage);
        let queued_ns = usage.queued_ns.saturating_sub(last.queued_ns);
        let advance_ns = if queued_ns > 0 { std::mem::take(&mut self.advance_ns) } else { 0 };
        let mut runnable_ns = queued_ns.saturating_sub(advance_ns);
        let cpu_ns = usage.cpu_ns.saturating_sub(last.cpu_ns);
        self.balance_ns += elapsed_ns as i64 - (cpu_ns + runnable_ns) as i64;

        let mut waiting_ns = 0;
        self.looks_since_sleep = if is_asleep { 0 } else { self.looks_since_sleep + 1 };
        if is_asleep {
            let correction = (self.balance_ns - elapsed_ns as i64) / Self::SPREAD;
            waiting_ns = elapsed_ns.saturating_add_signed(correction);
            self.balance_ns -= waiting_ns as i64;
        } else if self.looks_since_sleep.is_multiple_of(Self::SLEEPLESS_LOOKS) {
            let rest_ns = self.balance_ns.max(0);
            self.balance_ns -= rest_ns;
            self.advance_ns += rest_ns as u64;
            runnable_ns += rest_ns as u64;
        }
        OffCpu { runnable_ns, waiting_ns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// Each letter is a millisecond on the CPU, queued or asleep. Gives the runnable and waiting ms.
    fn weigh(life: &str, is_seen_asleep: impl Fn(usize) -> bool) -> [u64; 2] {
        let (mut account, mut usage, mut uncounted_ns) = (Account::default(), Usage::default(), 0);
        account.look(0, usage, false);
        let mut sums = [0, 0];
        for (at, state) in life.chars().enumerate() {
            match state {
                'c' => {
                    usage.cpu_ns += MS;
                    usage.queued_ns += std::mem::take(&mut uncounted_ns);
                }
                'q' => uncounted_ns += MS,
                _ => {}
            }
            let off = account.look(MS, usage, state == 's' && is_seen_asleep(at));
            sums = [sums[0] + off.runnable_ns, sums[1] + off.waiting_ns];
        }
        sums.map(|ns| (ns + MS / 2) / MS)
    }

    #[test]
    fn states_add_up() {
        assert_eq!(weigh(&"qqcsss".repeat(100), |_| true), [200, 300]);
    }

    #[test]
    fn a_long_time_in_the_queue_counts_once() {
        assert_eq!(weigh(&("q".repeat(250) + "csss"), |_| true), [250, 3]);
    }

    #[test]
    fn sleep_that_the_looks_miss_is_made_up_for() {
        let [runnable, waiting] = weigh(&"css".repeat(1000), |at| at % 3 == 1);
        assert!(runnable == 0 && waiting.abs_diff(2000) < 12, "{runnable} {waiting}");
    }
}
