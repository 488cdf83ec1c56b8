//! The Lua C API, looked up at run time: the agent is loaded into processes that have no Lua.

use std::ffi::{CStr, c_char, c_int, c_void};

/// A `lua_State`.
#[repr(C)]
pub struct LuaState([u8; 0]);

pub type Lua = *mut LuaState;
pub type CFunction = unsafe extern "C-unwind" fn(Lua) -> c_int;
pub type Hook = unsafe extern "C-unwind" fn(Lua, *mut c_void);
pub type Reader = unsafe extern "C-unwind" fn(Lua, *mut c_void, *mut usize) -> *const c_char;
pub type Allocator = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, usize) -> *mut c_void;

pub const REGISTRY: c_int = -10000;
pub const TYPE_TABLE: c_int = 5;
pub const TYPE_FUNCTION: c_int = 6;

pub const fn upvalue(number: c_int) -> c_int {
    -10002 - number
}

macro_rules! api {
    ($($field:ident = $symbol:literal ($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[derive(Clone, Copy)]
        pub struct Api {
            $(pub $field: unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            /// `None` unless the library is LuaJIT. PUC Lua has most of the same names.
            ///
            /// # Safety
            /// `library` is a handle for `dlsym`.
            pub unsafe fn find(library: *mut c_void) -> Option<Self> {
                // SAFETY: the symbols of LuaJIT have the signatures of its headers.
                unsafe {
                    symbol::<usize>(library, c"luaJIT_setmode")?;
                    Some(Self { $($field: symbol(library, $symbol)?,)* })
                }
            }
        }
    };
}

/// # Safety
/// `library` is a handle for `dlsym`, and `T` is the type of a pointer to the symbol.
pub(crate) unsafe fn symbol<T>(library: *mut c_void, name: &CStr) -> Option<T> {
    // SAFETY: by this function's contract. A failed look-up must leave no error for the program.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
            return None;
        }
        Some(std::mem::transmute_copy(&address))
    }
}

api! {
    new_state = c"luaL_newstate" () -> Lua;
    open_libraries = c"luaL_openlibs" (Lua);
    close = c"lua_close" (Lua);
    load = c"lua_loadx" (Lua, Reader, *mut c_void, *const c_char, *const c_char) -> c_int;
    load_buffer = c"luaL_loadbuffer" (Lua, *const c_char, usize, *const c_char) -> c_int;
    call = c"lua_call" (Lua, c_int, c_int);
    protected_call = c"lua_pcall" (Lua, c_int, c_int, c_int) -> c_int;
    protected_c_call = c"lua_cpcall" (Lua, CFunction, *mut c_void) -> c_int;
    resume = c"lua_resume" (Lua, c_int) -> c_int;
    collect = c"lua_gc" (Lua, c_int, c_int) -> c_int;
    check_stack = c"lua_checkstack" (Lua, c_int) -> c_int;
    check_type = c"luaL_checktype" (Lua, c_int, c_int);
    optional_text = c"luaL_optlstring" (Lua, c_int, *const c_char, *mut usize) -> *const c_char;
    top = c"lua_gettop" (Lua) -> c_int;
    set_top = c"lua_settop" (Lua, c_int);
    insert = c"lua_insert" (Lua, c_int);
    replace = c"lua_replace" (Lua, c_int);
    type_of = c"lua_type" (Lua, c_int) -> c_int;
    raw_equal = c"lua_rawequal" (Lua, c_int, c_int) -> c_int;
    to_pointer = c"lua_topointer" (Lua, c_int) -> *const c_void;
    to_text = c"lua_tolstring" (Lua, c_int, *mut usize) -> *const c_char;
    to_number = c"lua_tonumber" (Lua, c_int) -> f64;
    push_nil = c"lua_pushnil" (Lua);
    push_number = c"lua_pushnumber" (Lua, f64);
    push_bytes = c"lua_pushlstring" (Lua, *const c_char, usize);
    new_thread = c"lua_newthread" (Lua) -> Lua;
    move_values = c"lua_xmove" (Lua, Lua, c_int);
    concatenate = c"lua_concat" (Lua, c_int);
    raw_set = c"lua_rawset" (Lua, c_int);
    raw_set_index = c"lua_rawseti" (Lua, c_int, c_int);
    push_value = c"lua_pushvalue" (Lua, c_int);
    push_text = c"lua_pushstring" (Lua, *const c_char);
    push_closure = c"lua_pushcclosure" (Lua, CFunction, c_int);
    new_table = c"lua_createtable" (Lua, c_int, c_int);
    new_userdata = c"lua_newuserdata" (Lua, usize) -> *mut c_void;
    get_field = c"lua_getfield" (Lua, c_int, *const c_char);
    set_field = c"lua_setfield" (Lua, c_int, *const c_char);
    raw_get_index = c"lua_rawgeti" (Lua, c_int, c_int);
    get_metatable = c"lua_getmetatable" (Lua, c_int) -> c_int;
    set_metatable = c"lua_setmetatable" (Lua, c_int) -> c_int;
    get_upvalue = c"lua_getupvalue" (Lua, c_int, c_int) -> *const c_char;
    set_upvalue = c"lua_setupvalue" (Lua, c_int, c_int) -> *const c_char;
    set_mode = c"luaJIT_setmode" (Lua, c_int, c_int) -> c_int;
    hook_mask = c"lua_gethookmask" (Lua) -> c_int;
    hook = c"lua_gethook" (Lua) -> usize;
    set_hook = c"lua_sethook" (Lua, Option<Hook>, c_int, c_int) -> c_int;
    get_allocator = c"lua_getallocf" (Lua, *mut *mut c_void) -> Allocator;
    set_allocator = c"lua_setallocf" (Lua, Allocator, *mut c_void);
}
