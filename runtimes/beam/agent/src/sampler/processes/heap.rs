//! The fields of a `Process` that say what it holds.

use std::ops::Range;

use rustler::Encoder;

use super::super::memory::{WORD, read_array};
use super::exhibits::{Exhibits, Shown};
use super::fields::{Fields, Words, read_words};

/// An `ErtsMessage` starts with the next one, the memory that its term is in, and that term.
pub type Message = [usize; 3];

/// Positions are in words.
pub struct HeapFields {
    /// What lies below this address has survived a collection. The old heap's end, top and start
    /// follow it.
    pub high_water: usize,
    /// These two are sizes in words.
    pub fragments: usize,
    pub binaries: usize,
    pub first_message: usize,
}

impl HeapFields {
    /// `host` is the address of the running process.
    pub fn calibrate(
        exhibits: &Exhibits<'_>,
        shown: &Shown,
        fields: &Fields,
        host: usize,
    ) -> Option<Self> {
        let listener = &shown.listener;
        let recent_end = listener[fields.heap_end - 1] + exhibits.recent_size * WORD;
        let high_water = listener.windows(4).position(|words| {
            words[0] == recent_end
                && words[1].wrapping_sub(words[3]) == exhibits.old_heap_size * WORD
        })?;
        let is_first = |&field: &usize| {
            read_array(field)
                .is_some_and(|[.., term]: Message| term == exhibits.first_message.as_c_arg())
        };
        // A list that the heap has no room for.
        let (cells, before) =
            (shown.host[fields.heap_end] - shown.host[fields.heap_end - 1], read_words(host));
        vec![0u8; cells].encode(exhibits.host.get_env());
        let grown =
            read_words(host).into_iter().zip(before).map(|(now, was)| now.wrapping_sub(was));
        Some(Self {
            high_water,
            fragments: grown.into_iter().position(|words| (cells..4 * cells).contains(&words))?,
            binaries: listener.iter().position(|&words| words == exhibits.binaries_size)?,
            first_message: listener.iter().position(is_first)?,
        })
    }

    /// The parts of the young and of the old heap that are in use.
    pub fn heaps(&self, fields: &Fields, process: &Words) -> [Range<usize>; 2] {
        [
            process[fields.heap_end - 1]..process[fields.stack_top - 1],
            process[self.high_water + 3]..process[self.high_water + 2],
        ]
    }
}
