//! Which traces are stored with their bytecode, IR and machine code. The others get that only
//! when a sample lands in them.

/// Sizes are those of the agent's records.
const FIRST_BYTES: u64 = 256 << 20;
/// For traces that are compiled after a limit has forced a flush, as most are soon flushed again.
const FIRST_BYTES_AFTER_FLUSH: u64 = 12 << 20;
const BYTES_PER_SECOND: u64 = 256 << 10;

#[derive(Default)]
pub struct DetailBudget {
    spent_bytes: u64,
    spent_after_flush_bytes: u64,
}

impl DetailBudget {
    pub fn spend(&mut self, at_ns: u64, bytes: usize) -> bool {
        spend(&mut self.spent_bytes, FIRST_BYTES, at_ns, bytes)
    }

    pub fn spend_after_flush(&mut self, at_ns: u64, bytes: usize) -> bool {
        spend(&mut self.spent_after_flush_bytes, FIRST_BYTES_AFTER_FLUSH, at_ns, bytes)
    }
}

fn spend(spent_bytes: &mut u64, first_bytes: u64, at_ns: u64, bytes: usize) -> bool {
    let allowed = first_bytes + at_ns / 1_000_000_000 * BYTES_PER_SECOND;
    let fits = *spent_bytes + bytes as u64 <= allowed;
    *spent_bytes += if fits { bytes as u64 } else { 0 };
    fits
}
