//! The `.vmscope` file: a header, then checksummed and compressed chunks of [`Fact`]s.
//!
//! ```
//! use vmscope_model::{Builder, Fact, Run};
//! use vmscope_recording::{Bodies, Writer, read};
//!
//! let mut builder = Builder::new(Run::default());
//! let mut writer = Writer::new(Vec::new())?;
//! builder.warn("example", "This is no real run.");
//! writer.append(builder.take())?;
//! writer.append(vec![Fact::End])?;
//!
//! let profile = read(writer.into_inner().as_slice(), Bodies::All)?;
//! assert!(profile.complete);
//! assert_eq!(profile.warnings[0].code, "example");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
//!
//! [`Fact`]: vmscope_model::Fact
#![forbid(unsafe_code)]

mod codec;
mod frame;
mod reader;
#[rustfmt::skip]
mod stored;
mod writer;

pub use frame::{Damage, HEADER_BYTES, is_recording};
pub use reader::{Bodies, ReadError, read};
pub use writer::{Writer, private_file, write_profile};
