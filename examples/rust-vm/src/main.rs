//! Counts the primes below a limit: `vmscope record -- rust-vm 100000`.
#![forbid(unsafe_code)]

use rust_vm::{Machine, primes};
use vmscope_sdk::{Level, Profiler};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let limit = std::env::args().nth(1).map_or(Ok(100_000), |limit| limit.parse())?;
    let profiler = Profiler::new("rust-vm", env!("CARGO_PKG_VERSION"), Level::from_env());
    profiler.define_source(primes::FILE, primes::SOURCE);
    let routines = primes::routines();
    let mut machine = Machine::new(&routines, primes::FILE, &profiler)?;
    let is_profiled = profiler.level() != Level::None;
    let run = if is_profiled { Machine::run::<true> } else { Machine::run::<false> };
    println!("{}", run(&mut machine, 0, limit));
    Ok(())
}
