//! Writes the records that tell the decoder of samples, and of the functions and traces in them.
//! All that a sample needs allocates nothing, and so is safe in a signal handler.

mod code;
mod coroutines;
mod ctype;
mod describer;
mod flushes;
mod natives;
mod sample;
mod sent;
mod storm;
mod subject;
mod trace;

pub use coroutines::{Coroutines, NO_SEGMENTS};
pub use ctype::{type_bytes, type_name};
pub use describer::*;
pub use sample::Sampler;
pub use sent::{Sent, hash};
pub use trace::Fresh;
