//! Which traces are stored with their bytecode, IR and machine code. The others get that only
//! when a sample lands in them or in a trace that comes from them.

/// Sizes are those of the agent's records.
struct Allowance {
    first_bytes: u64,
    bytes_per_second: u64,
    spent_bytes: u64,
}

impl Allowance {
    fn new(first_bytes: u64, bytes_per_second: u64) -> Self {
        Self { first_bytes, bytes_per_second, spent_bytes: 0 }
    }

    fn spend(&mut self, at_ns: u64, bytes: usize) -> bool {
        let allowed = self.first_bytes + at_ns / 1_000_000_000 * self.bytes_per_second;
        let fits = self.spent_bytes + bytes as u64 <= allowed;
        self.spent_bytes += if fits { bytes as u64 } else { 0 };
        fits
    }
}

pub struct DetailBudget {
    usual: Allowance,
    after_flush: Allowance,
    survivors: Allowance,
}

impl Default for DetailBudget {
    fn default() -> Self {
        Self {
            usual: Allowance::new(256 << 20, 256 << 10),
            after_flush: Allowance::new(512 << 10, 32 << 10),
            survivors: Allowance::new(12 << 20, 32 << 10),
        }
    }
}

impl DetailBudget {
    pub fn spend(&mut self, at_ns: u64, bytes: usize) -> bool {
        self.usual.spend(at_ns, bytes)
    }

    /// For traces that are compiled after a limit has forced a flush, as most are soon flushed again.
    pub fn spend_after_flush(&mut self, at_ns: u64, bytes: usize) -> bool {
        self.after_flush.spend(at_ns, bytes)
    }

    /// For traces that were passed over, and are still there when their state or the recording ends.
    pub fn spend_on_survivor(&mut self, at_ns: u64, bytes: usize) -> bool {
        self.survivors.spend(at_ns, bytes)
    }
}
