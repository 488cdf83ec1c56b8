//! Reads any process of the VM without its help, so that none is woken, and none keeps us waiting.
//!
//! The process may run, collect garbage or exit meanwhile. Every read is guarded, and whoever needs
//! more than one word to agree reads the process again afterwards.

mod exhibits;
mod fields;
mod gather;
mod heap;
mod monitors;
mod nifs;
mod reason;
mod shapes;
mod subjects;
mod table;
mod weigh;

pub use self::exhibits::{Processes, known};
pub use self::fields::{Snapshot, Status, read_words};
pub use self::gather::Gatherer;
pub use self::nifs::why_it_sleeps;
pub use self::subjects::Subjects;
