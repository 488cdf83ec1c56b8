use std::io;
use std::path::PathBuf;

use crate::description::LARGEST_PC;

/// A misuse of the SDK, or a recording that could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An opcode was used before [`Profiler::define_opcode`](crate::Profiler::define_opcode).
    #[error("opcode {0} is not defined")]
    UnknownOpcode(u32),
    /// The id does not come from this profiler.
    #[error("function {0} is not defined")]
    UnknownFunction(u32),
    /// The id does not come from this profiler.
    #[error("cost {0} is not defined")]
    UnknownCost(u32),
    /// An instruction or a cost was recorded before [`Recorder::enter`](crate::Recorder::enter).
    #[error("no function has been entered")]
    OutsideFunction,
    /// A function was left or suspended that had not been entered.
    #[error("a return without a call")]
    ReturnWithoutCall,
    /// A `pc` counts from the start of its function, up to 4,194,303.
    #[error("pc {0} is over {LARGEST_PC}: count it from the start of its function")]
    PcTooLarge(u32),
    /// A definition contradicts itself or an earlier one.
    #[error("{0}")]
    InvalidDefinition(String),
    /// The recording could not be written.
    #[error("cannot write {}: {source}", path.display())]
    #[non_exhaustive]
    Save {
        /// The file that was to be written.
        path: PathBuf,
        /// Why it was not.
        source: io::Error,
    },
}
