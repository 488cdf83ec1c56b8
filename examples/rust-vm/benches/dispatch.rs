//! Prints the nanoseconds that an instruction takes at the level in `VMSCOPE_LEVEL`, or with the
//! argument `plain`, without the SDK's calls. `cargo xtask bench sdk` compares them.

use std::hint::black_box;
use std::time::Instant;

use rust_vm::{Machine, primes};
use vmscope_sdk::{Level, Profiler};

const LIMIT: u32 = 5_000;
const TURNS: usize = 200;

fn main() -> Result<(), vmscope_sdk::Error> {
    let routines = black_box(primes::routines());
    let profiler = Profiler::new("rust-vm", "", Level::from_env());
    let mut machine = Machine::new(&routines, primes::FILE, &profiler)?;
    let plain = std::env::args().any(|argument| argument == "plain");
    let turns = if profiler.level() == Level::Full { TURNS / 20 } else { TURNS };
    let run = if plain { Machine::run::<false> } else { Machine::run::<true> };
    let turn = |_| {
        let started = Instant::now();
        black_box(run(&mut machine, 0, LIMIT));
        started.elapsed()
    };
    // The quickest turn is one that nothing else on the machine disturbed.
    let quickest = (0..turns).map(turn).min().unwrap_or_default();
    println!("{}", quickest.as_nanos() as f64 / instructions(LIMIT) as f64);
    Ok(())
}

fn instructions(limit: u32) -> u64 {
    let is_prime = |n: u32| {
        let tried =
            (2..=n.isqrt()).take_while(|divisor| !n.is_multiple_of(*divisor)).count() as u32;
        2 + 19 * tried + if tried + 1 == n.isqrt() { 10 } else { 16 }
    };
    8 + (2..limit).map(|n| u64::from(14 + is_prime(n))).sum::<u64>()
}
