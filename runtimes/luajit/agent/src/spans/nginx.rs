//! What the agent reads of nginx's requests, and the few of its functions that it calls.

use std::ffi::{CStr, c_int, c_void};

use crate::api::{Lua, symbol};

/// `NGX_HTTP_MODULE`, the first field of `ngx_http_request_t`.
const SIGNATURE: [u8; 4] = *b"HTTP";
const LOCATION_CONFIGURATIONS: usize = 40;
/// The field `pool` is one further on in a build with the cache.
const POOL_OFFSETS: [usize; 2] = [80, 88];
/// `sizeof(ngx_pool_t)`. A client's request is the first thing in its pool.
const POOL_BYTES: usize = 80;

/// A client can send any word as its method, so the names are ours.
const METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE"];

/// `ngx_pool_cleanup_t`
#[repr(C)]
struct Cleanup {
    handler: Option<unsafe extern "C" fn(usize)>,
    data: usize,
}

/// `ngx_str_t`
#[repr(C)]
struct Text {
    length: usize,
    bytes: *const u8,
}

impl Text {
    /// # Safety
    /// It is one of nginx's.
    unsafe fn get<'a>(&self) -> &'a [u8] {
        if self.length == 0 {
            &[]
        } else {
            // SAFETY: by this function's contract.
            unsafe { std::slice::from_raw_parts(self.bytes, self.length) }
        }
    }
}

pub struct Nginx {
    /// `lua_getexdata`, which only OpenResty's LuaJIT has.
    pub request_of: unsafe extern "C" fn(Lua) -> usize,
    add_cleanup: unsafe extern "C" fn(usize, usize) -> *mut Cleanup,
    get_method: unsafe extern "C" fn(usize, *mut *const u8, *mut usize) -> c_int,
}

/// A live `ngx_http_request_t`: a client's, a subrequest, or the fake one of a timer.
#[derive(Clone, Copy)]
pub struct Request(usize);

impl Request {
    /// `None` for anything else, such as a stream's session.
    ///
    /// # Safety
    /// The address is zero, or that of a live structure, which outlives the result.
    pub unsafe fn at(address: usize) -> Option<Self> {
        // SAFETY: by this function's contract.
        (address != 0 && unsafe { (address as *const [u8; 4]).read() } == SIGNATURE)
            .then_some(Self(address))
    }

    fn word(self, offset: usize) -> usize {
        // SAFETY: by the contract of `at`, and the offsets lie inside a request.
        unsafe { ((self.0 + offset) as *const usize).read() }
    }

    /// `None` unless this is a client's own request.
    pub fn find_pool_offset(self) -> Option<usize> {
        POOL_OFFSETS.into_iter().find(|offset| self.word(*offset) == self.0 - POOL_BYTES)
    }

    /// Stands for a request with its subrequests and redirects, and is its address if it is a
    /// client's. `None` once it is being freed.
    pub fn family(self, pool_offset: usize) -> Option<usize> {
        Some(self.word(pool_offset)).filter(|pool| *pool != 0).map(|pool| pool + POOL_BYTES)
    }

    /// The client's request that this is, or is a part of.
    pub fn main(self, pool_offset: usize) -> Option<Self> {
        // SAFETY: the pool lives as long as this request, and is larger than these fields.
        let main = unsafe { Self::at(self.family(pool_offset)?) }?;
        (main.family(pool_offset) == Some(main.0)).then_some(main)
    }

    /// As the configuration spells it. It stays where it is for the life of a worker.
    pub fn location(self) -> &'static [u8] {
        // SAFETY: the first configuration is the core module's, whose first field is the name.
        unsafe { (**(self.word(LOCATION_CONFIGURATIONS) as *const *const Text)).get() }
    }
}

impl Nginx {
    /// # Safety
    /// The result is not used after nginx's Lua module has been unloaded.
    pub unsafe fn find() -> Option<Self> {
        unsafe fn global<T>(name: &CStr) -> Option<T> {
            // SAFETY: the fields have the signatures of nginx's and the module's sources.
            unsafe { symbol(libc::RTLD_DEFAULT.cast::<c_void>(), name) }
        }
        // SAFETY: as above.
        unsafe {
            Some(Self {
                add_cleanup: global(c"ngx_pool_cleanup_add")?,
                get_method: global(c"ngx_http_lua_ffi_req_get_method_name")?,
                request_of: global(c"lua_getexdata")?,
            })
        }
    }

    /// `None` for a fake request.
    pub fn method(&self, request: Request) -> Option<&'static str> {
        let mut text = Text { length: 0, bytes: std::ptr::null() };
        // SAFETY: the request is alive, and the function fills in the text unless it fails.
        let name = unsafe {
            ((self.get_method)(request.0, &mut text.bytes, &mut text.length) == 0)
                .then(|| text.get())
        }?;
        Some(METHODS.into_iter().find(|known| known.as_bytes() == name).unwrap_or("OTHER"))
    }

    /// Has `handler` called with the family after its last phase, which is that of the log.
    ///
    /// # Safety
    /// `family` is that of a live request.
    pub unsafe fn at_end(&self, family: usize, handler: unsafe extern "C" fn(usize)) -> Option<()> {
        // SAFETY: by this function's contract.
        let cleanup = unsafe { (self.add_cleanup)(family - POOL_BYTES, 0).as_mut() }?;
        (cleanup.handler, cleanup.data) = (Some(handler), family);
        Some(())
    }
}
