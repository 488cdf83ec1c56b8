//! Divides a thread's exact CPU time into user and system time, by the kernel's ticks.

use vmscope_target::clock::{CpuClock, Tid, read_ns};

/// User and system time, as the kernel's ticks have counted them.
pub fn ticked_ns(thread: Tid) -> [u64; 2] {
    let [user_ns, all_ns] = [CpuClock::UserTicks, CpuClock::Ticks]
        .map(|clock| read_ns(thread.clock(clock)).unwrap_or(0));
    [user_ns, all_ns.saturating_sub(user_ns)]
}

pub struct Split {
    first_ticked_ns: [u64; 2],
    last_ticked_ns: [u64; 2],
    all_ns: u64,
    kernel_ns: u64,
}

impl Split {
    pub fn new(ticked_ns: [u64; 2]) -> Self {
        Self { first_ticked_ns: ticked_ns, last_ticked_ns: ticked_ns, all_ns: 0, kernel_ns: 0 }
    }

    /// The system time among `new_ns`, and whether a timer with this interval has fired in the
    /// kernel, if that can be known.
    pub fn take(
        &mut self,
        ticked_ns: [u64; 2],
        new_ns: u64,
        interval_ns: u64,
    ) -> (u64, Option<bool>) {
        let since = |before: [u64; 2]| [0, 1].map(|it| ticked_ns[it].saturating_sub(before[it]));
        let is_in_kernel = match since(std::mem::replace(&mut self.last_ticked_ns, ticked_ns)) {
            [_, 0] => Some(false),
            [0, _] => Some(true),
            // Only a system call holds the signal up for longer than the interval.
            [_, system_ns] => (system_ns >= interval_ns).then_some(true),
        };
        // A signal that is held up brings user time along, so the sums are divided, not their parts.
        let [user_ns, system_ns] = since(self.first_ticked_ns);
        self.all_ns += new_ns;
        let due_ns = self.all_ns as f64 * system_ns as f64 / (user_ns + system_ns).max(1) as f64;
        let kernel_ns = (due_ns as u64).saturating_sub(self.kernel_ns).min(new_ns);
        self.kernel_ns += kernel_ns;
        (kernel_ns, is_in_kernel)
    }
}

#[test]
fn user_time_that_a_long_call_brings_along_is_given_back() {
    let (mut split, mut kernel_ns) = (Split::new([500, 70]), 0);
    // Each round has 400 of user time, of which 200 come after its one tick, and 2,800 in a call.
    for round in 0..100 {
        let [user_ns, system_ns] = [900 + 400 * round, 70 + 2800 * round];
        let at_tick = split.take([user_ns, system_ns], 200, 400);
        let at_return = split.take([user_ns, system_ns + 2800], 3000, 400);
        assert_eq!([at_tick.1, at_return.1], [Some(false), Some(true)]);
        kernel_ns += at_tick.0 + at_return.0;
    }
    assert_eq!(kernel_ns, 100 * 2800);
}

#[test]
fn among_ticks_of_both_kinds_only_a_long_call_tells_where_the_last_has_come() {
    let place = |ticked_ns| Split::new([0; 2]).take(ticked_ns, 32, 30).1;
    assert_eq!([[28, 4], [4, 28], [4, 32]].map(place), [None, None, Some(true)]);
}
