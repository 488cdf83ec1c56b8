//! Times requests, zones and captured calls.

pub mod batch;
pub mod calls;
pub mod capture;
mod gaps;
pub mod names;
mod nginx;
mod recent;
pub mod requests;
