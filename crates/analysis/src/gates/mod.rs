//! Conditions that a profile must meet, for CI.

mod compilation;
mod increase;

pub use self::compilation::{Compilation, Verdict, compilations};
pub use self::increase::{Increase, increases};
