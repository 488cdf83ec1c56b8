//! Views of LuaJIT's structures in any build. Every fixed offset stands here beside its C field, with
//! GC64 and without. The agent proves them on a scratch state before it uses any on the program's.

/// Declares a view of a structure, with a method that reads each field.
macro_rules! view {
    ($(#[$doc:meta])* $name:ident { $($field:ident $c_name:literal: $kind:ident = $offsets:expr;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'a> {
            pub address: usize,
            pub memory: Heap<'a>,
        }

        impl $name<'_> {$(
            #[doc = $c_name]
            #[inline(always)]
            pub fn $field(self) -> Option<$kind> {
                field!($kind, self.memory, self.address.wrapping_add(self.memory.shape.pick($offsets)))
            }
        )*}
    };
}

#[macro_use]
mod heap;
mod collector;
mod layout;
mod objects;
mod state;

pub use collector::*;
pub use heap::*;
pub use layout::*;
pub use objects::*;
pub use state::*;
