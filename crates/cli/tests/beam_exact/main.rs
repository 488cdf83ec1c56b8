//! The BEAM's exact mode and its OTP applications, on each supported release.

mod applications;
mod collapsed;
mod lab;
#[cfg(can_record)]
mod record;
#[cfg(can_record)]
mod stacks;
