//! The one list of runtimes. Nothing else under `crates/` knows a VM by name.

use vmscope_collect::Runtime;
use vmscope_model::Dialect;

#[rustfmt::skip]
pub const ALL: &[&dyn Runtime] = &[
    &vmscope_luajit::LuaJit,
    &vmscope_beam::Beam,
    &vmscope_zexus::Zexus,
];

pub fn dialects() -> Vec<&'static dyn Dialect> {
    ALL.iter().filter_map(|runtime| runtime.dialect()).collect()
}

pub fn is_node(pid: u32) -> bool {
    ALL.iter().any(|runtime| runtime.is_node(pid))
}

/// Blanks out the secrets in a command line.
pub fn redact(command: &mut [String]) {
    ALL.iter().for_each(|runtime| runtime.redact(command));
}
