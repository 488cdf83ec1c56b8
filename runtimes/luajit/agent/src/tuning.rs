//! For `vmscope tune`: gives each new state its settings. Nothing is recorded.

use std::sync::OnceLock;

use vmscope_luajit_vm::protocol::TUNING_VARIABLE;

use crate::api::{Api, Lua};

/// A line of Lua, which is empty for the plain run. Read once, since nginx clears its environment.
pub fn code() -> Option<&'static str> {
    static CODE: OnceLock<Option<String>> = OnceLock::new();
    CODE.get_or_init(|| std::env::var(TUNING_VARIABLE).ok()).as_deref()
}

/// # Safety
/// The caller runs `lua`, whose libraries have just been opened.
pub unsafe fn apply(api: &Api, lua: Lua) {
    let Some(code) = code() else { return };
    // SAFETY: by this function's contract. An error is popped again.
    unsafe {
        let top = (api.top)(lua);
        if (api.check_stack)(lua, 2) != 0
            && (api.load_buffer)(lua, code.as_ptr().cast(), code.len(), c"=vmscope".as_ptr()) == 0
        {
            (api.protected_call)(lua, 0, 0, 0);
        }
        (api.set_top)(lua, top);
    }
}
