//! How much of a process's memory is its dictionary, and how much its messages.

use std::time::{Duration, Instant};

use super::super::memory::{WORD, read_array};
use super::super::terms::Term;
use super::exhibits::Processes;
use super::fields::{Words, read_words};
use super::heap::Message;
use super::shapes::{Scale, Size};

/// What has been measured by then stands for the rest.
const PATIENCE: Duration = Duration::from_millis(200);
const MOST_MESSAGES: usize = 2000;

impl Processes {
    /// The bytes of its dictionary's keys and values.
    pub fn weigh_dictionary(&self, pid: Term) -> Option<usize> {
        self.undisturbed(pid, |process, mut scale| {
            let (first, count) = self.study.identities.as_ref()?.buckets(process)?;
            let (mut bytes, mut weighed) = (0, 0);
            while weighed < count && !scale.is_late() {
                bytes += scale.weigh(scale.word(first + weighed * WORD)?).bytes;
                weighed += 1;
            }
            Some(bytes.saturating_mul(count) / weighed.max(1))
        })
    }

    /// The mean of its oldest messages. A binary counts only if the process's heap does not have it.
    pub fn weigh_message(&self, pid: Term) -> Option<Size> {
        self.undisturbed(pid, |process, mut scale| {
            let mut address = process[self.heap.as_ref()?.first_message];
            let (mut sum, mut weighed) = (Size::default(), 0);
            while weighed < MOST_MESSAGES
                && !scale.is_late()
                && let Some::<Message>([next, fragment, term]) = read_array(address)
            {
                let size = match fragment {
                    0 => Size { binaries: 0, ..scale.weigh(term) },
                    _ => Scale::near(self.shapes.as_ref()?, term, None).weigh(term),
                };
                sum.bytes += size.bytes;
                sum.binaries = sum.binaries.saturating_add(size.binaries);
                (address, weighed) = (next, weighed + 1);
            }
            Some(Size { bytes: sum.bytes.checked_div(weighed)?, binaries: sum.binaries / weighed })
        })
    }

    /// Tries again if a collection has moved the heap meanwhile.
    fn undisturbed<T>(
        &self,
        pid: Term,
        weigh: impl Fn(&Words, Scale<'_>) -> Option<T>,
    ) -> Option<T> {
        /// Ends that are this far apart were read in the middle of a collection.
        const LARGEST_HEAP: usize = 1 << 36;
        let (heap, shapes) = (self.heap.as_ref()?, self.shapes.as_ref()?);
        (0..3).find_map(|_| {
            let address = self.table.address_of(pid)?;
            let process = read_words(address);
            let heaps = heap.heaps(&self.fields, &process);
            heaps.iter().all(|heap| heap.len() < LARGEST_HEAP).then_some(())?;
            let weight =
                weigh(&process, Scale::new(shapes, &heaps, Some(Instant::now() + PATIENCE)));
            let after = heap.heaps(&self.fields, &read_words(address));
            weight.filter(|_| after.map(|heap| heap.start) == heaps.map(|heap| heap.start))
        })
    }
}
