//! What the VM counts as its heap, but is no object.

use vmscope_luajit_vm::raw::Snapshot;

use crate::vm::Vm;

/// `GG_NUM_ASMFF`
const ASSEMBLED_BUILTINS: usize = 57;
const FUNCTION_HEADERS: usize = 8;
/// `sizeof(CTState)`
const FFI_STATE_BYTES: usize = 464;

impl Vm<'_> {
    pub(crate) fn overhead(self) -> impl Iterator<Item = (&'static str, usize)> {
        let chains = self.global().string_chains().map(|(_, chains)| chains);
        let parts = [
            ("global state", self.state_bytes()),
            ("table of strings", chains.map(|chains| chains * self.shape.reference_bytes())),
            ("string buffer", self.global().buffer_bytes()),
            ("compiler", self.compiler_bytes()),
            ("C types", self.ffi_bytes()),
        ];
        parts.into_iter().filter_map(|(name, bytes)| Some((name, bytes?)))
    }

    /// `GG_State` without its main thread. It ends with `dispatch` and `bcff`.
    fn state_bytes(self) -> Option<usize> {
        let entries = 2 * usize::from(self.layout.funcf) + FUNCTION_HEADERS + ASSEMBLED_BUILTINS;
        Some(self.layout.dispatch?.dynamic + 8 * entries + 4 * ASSEMBLED_BUILTINS)
    }

    /// `J.trace`, and the buffers whose sizes lie in front of that.
    fn compiler_bytes(self) -> Option<usize> {
        const MOST_ENTRIES: u32 = 1 << 17;
        let jit = self.layout.jit.as_ref()?;
        let [ir_top, ir_bottom, _, snapshots, _, _, _, _, map_entries] =
            self.memory().read::<[u32; 9]>((self.global + jit.traces).checked_sub(48)?)?;
        let vectors = [
            (ir_top.wrapping_sub(ir_bottom), 8),
            (snapshots, Snapshot::BYTES),
            (map_entries, 4),
            (self.global().trace_table(jit)?.1, self.shape.reference_bytes()),
        ];
        let plausible = vectors.into_iter().filter(|(entries, _)| *entries <= MOST_ENTRIES);
        Some(plausible.map(|(entries, bytes)| entries as usize * bytes).sum())
    }

    /// `CTState`, with `sizetab` types.
    fn ffi_bytes(self) -> Option<usize> {
        let types: u32 =
            self.memory().read(self.global().ffi_state(self.layout)?.wrapping_add(12))?;
        Some(FFI_STATE_BYTES + types as usize * self.shape.pick([24, 16]))
    }
}
