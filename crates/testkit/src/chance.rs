use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

const RUNS: usize = 3;

thread_local!(static IS_EXACT: Cell<bool> = const { Cell::new(false) });

/// For the part of a [`sampled`] check that chance cannot spoil, and that so has no second run.
pub fn exactly<T>(check: impl FnOnce() -> T) -> T {
    IS_EXACT.set(true);
    let result = check();
    IS_EXACT.set(false);
    result
}

/// Checks figures that come from samples or clocks, which chance or a busy machine can spoil. A
/// fault spoils every run, so `check` must hold for one of three. Each miss is printed.
///
/// `run` has no second chance: what must always hold, such as the program's exit, belongs there.
#[track_caller]
pub fn sampled<Run, T>(mut run: impl FnMut() -> Run, check: impl Fn(Run) -> T) -> T {
    for number in 1..RUNS {
        let outcome = run();
        let panic = match catch_unwind(AssertUnwindSafe(|| check(outcome))) {
            Ok(result) => return result,
            Err(panic) if IS_EXACT.take() => resume_unwind(panic),
            Err(panic) => panic,
        };
        let message = panic.downcast_ref::<String>().and_then(|it| it.lines().next()).unwrap_or("");
        // The test harness would hide what `eprintln!` prints.
        let (thread, place) = (std::thread::current(), Location::caller());
        let test = thread.name().unwrap_or("a test");
        let _ = writeln!(
            std::io::stderr(),
            "{test}: run {number} of {RUNS} missed at {place}: {message:.200}"
        );
    }
    check(run())
}
