//! Reads of a VM's memory: our own, another process's or a fixture's.

mod cached;
mod fixture;
#[cfg(target_os = "linux")]
mod image;
#[cfg(target_os = "linux")]
mod own;

use std::mem::MaybeUninit;

pub use self::cached::Cached;
pub use self::fixture::Fixture;
#[cfg(target_os = "linux")]
pub use self::image::Image;
#[cfg(target_os = "linux")]
pub use self::own::*;
use crate::arch::ADDRESS_BITS;

/// No processor has smaller pages.
pub const PAGE_BYTES: usize = 4096;
const USER_ADDRESSES: std::ops::Range<usize> = PAGE_BYTES..1 << ADDRESS_BITS;

/// Memory that can be asked for any address.
pub trait Source {
    /// Copies up to the first byte that cannot be read, and returns how many that were.
    fn read_into(&self, address: usize, into: &mut [u8]) -> usize;
}

/// Without a source, it is our own memory, and read without a check.
#[derive(Clone, Copy)]
pub struct Memory<'a>(Option<&'a dyn Source>);

/// # Safety
/// Any bits are a valid value.
pub unsafe trait Plain: Copy {}
macro_rules! plain {
    ($($integer:ty),*) => {$(
        // SAFETY: an integer has no invalid values.
        unsafe impl Plain for $integer {}
    )*};
}
plain!(u8, u16, u32, i32, u64, usize);
// SAFETY: an array has no padding.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

pub fn bytes_of<T: Plain>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: the slice covers the same memory, in which any bytes are valid.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

impl<'a> Memory<'a> {
    pub fn of(source: &'a dyn Source) -> Self {
        Self(Some(source))
    }

    /// # Safety
    /// Only for objects that the VM has just handed over, and what they refer to.
    pub const unsafe fn trusted() -> Self {
        Self(None)
    }

    /// Takes the source in the place of trust, for addresses that the VM has not handed over.
    #[inline(always)]
    pub fn read<T: Plain>(self, address: usize) -> Option<T> {
        if self.0.is_some() {
            // SAFETY: any bits are valid.
            let mut value = [unsafe { MaybeUninit::<T>::zeroed().assume_init() }];
            return self.copy(address, bytes_of(&mut value)).map(|()| value[0]);
        }
        // SAFETY: by the contract of `trusted`, and any bits are valid.
        USER_ADDRESSES.contains(&address).then(|| unsafe { (address as *const T).read_unaligned() })
    }

    pub fn copy(self, address: usize, into: &mut [u8]) -> Option<()> {
        match self.0 {
            _ if into.is_empty() => {}
            _ if !USER_ADDRESSES.contains(&address) => return None,
            Some(source) => (source.read_into(address, into) == into.len()).then_some(())?,
            // SAFETY: by the contract of `trusted`.
            None => unsafe { (address as *const u8).copy_to(into.as_mut_ptr(), into.len()) },
        }
        Some(())
    }
}
