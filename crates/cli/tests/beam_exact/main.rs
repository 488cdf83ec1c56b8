//! The BEAM's exact mode and its OTP applications, on each supported release.

mod applications;
mod collapsed;
#[cfg(target_os = "linux")]
mod dependency;
mod lab;
#[cfg(can_record)]
mod record;
#[cfg(can_record)]
mod stacks;
