//! ERTS's table of where each loaded module lies: `r` in `beam_ranges.c`.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Acquire;

use super::Rejected;
use super::image::Image;
use super::machine;
use super::memory::{Mapped, WORD, read_array, read_word};

/// A module's first address, and the one after its last. They are equal once it is purged.
pub type Span = [usize; 2];

/// `ERTS_NUM_CODE_IX`: a loader fills one table while another is in use.
const TABLES: usize = 3;
/// `struct ranges`: the spans, their number, the room for them, and where a search starts.
const TABLE_WORDS: usize = 4;
/// More than any VM's preloaded modules are loaded by the time that this runs.
const FEWEST_MODULES: usize = 16;
pub const MOST_MODULES: usize = 1 << 16;

pub struct Ranges {
    tables: usize,
    /// The address of `the_active_code_index`.
    active: usize,
}

impl Ranges {
    /// `nif_return` is where a NIF returns to in the code that all modules share.
    pub fn find(image: &Image, nif_return: usize) -> Result<Self, Rejected> {
        let is_static =
            |&address: &usize| image.segment_at(address).holds(address, size_of::<u32>());
        let active = machine::code_index_address(nif_return).filter(is_static);
        let active = active.ok_or(Rejected::Layout("its index of active code"))?;
        let search = || {
            let mut candidates = image.search::<{ TABLES * TABLE_WORDS }>();
            candidates.find(|(_, words)| words.as_chunks().0.iter().all(is_table))
        };
        // A table that is being filled does not look like one.
        let mut attempts = std::iter::repeat_with(search).take(50);
        let (tables, _) =
            attempts.find_map(|found| found).ok_or(Rejected::Layout("its modules"))?;
        Ok(Self { tables, active })
    }

    /// Copies the table in use, which is sorted. `spans` does not grow beyond its capacity.
    pub fn copy(&self, spans: &mut Vec<Span>) {
        // SAFETY: both are statics of ERTS, and the index is kept within the tables.
        let [first, count] = unsafe {
            let index =
                AtomicU32::from_ptr(self.active as *mut u32).load(Acquire) as usize % TABLES;
            ((self.tables + index * TABLE_WORDS * WORD) as *const [usize; 2]).read_volatile()
        };
        spans.resize(count.min(spans.capacity()), [0; 2]);
        let copied = Mapped::NOTHING.words(first, spans.as_flattened_mut()).len();
        spans.truncate(copied / 2);
    }
}

fn is_table(&[first, count, room, middle]: &[usize; TABLE_WORDS]) -> bool {
    let is_sorted = |words: [usize; 2 * FEWEST_MODULES]| words.is_sorted() && words[0] != 0;
    (FEWEST_MODULES..=room.min(MOST_MODULES)).contains(&count)
        && middle.wrapping_sub(first) < count * size_of::<Span>()
        && read_array(first).is_some_and(is_sorted)
        && read_word(middle).is_some()
}
