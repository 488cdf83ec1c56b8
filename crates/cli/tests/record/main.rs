//! `record` and `top` as their users meet them, on real processes.
#![cfg(can_record)]

mod faults;
mod manual;
mod messages;
mod program;
mod sdk;
mod servers;
mod support;
mod top;
mod tune;
