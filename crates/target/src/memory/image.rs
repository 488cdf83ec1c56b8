//! A copy of much of another process's memory, from one moment.

use std::cell::Cell;
use std::collections::TryReserveError;
use std::ops::Range;
use std::sync::Mutex;

use super::{PAGE_BYTES, Process, Source};

const CHUNK_BYTES: usize = 4 << 20;
const MOST_THREADS: usize = 4;

#[derive(Clone, Copy, Default)]
struct Run {
    address: usize,
    length: usize,
    /// In the image.
    offset: usize,
}

#[derive(Default)]
pub struct Image {
    bytes: Vec<u8>,
    /// In rising order.
    runs: Vec<Run>,
    latest: Cell<Run>,
}

impl Image {
    /// Takes the pages now, since their faults would make the copy take twice as long.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), TryReserveError> {
        let (had, more) = (self.bytes.len(), bytes.saturating_sub(self.bytes.len()));
        self.bytes.try_reserve_exact(more)?;
        // SAFETY: the vector has room for so many more, and the advice changes no content.
        unsafe {
            let spare = self.bytes.as_mut_ptr().add(had);
            let page = spare.map_addr(|address| address & !(crate::perf::page_bytes() - 1));
            libc::madvise(page.cast(), more, libc::MADV_HUGEPAGE);
            spare.write_bytes(0, more);
            self.bytes.set_len(had + more);
        }
        Ok(())
    }

    /// `ranges` are whole pages, in rising order. `on_progress` is called every few milliseconds.
    pub fn copy(
        &mut self,
        process: Process,
        ranges: &[Range<usize>],
        on_progress: &dyn Fn(),
    ) -> Result<(), TryReserveError> {
        self.reserve(ranges.iter().map(Range::len).sum())?;
        (self.runs, self.latest) = Default::default();
        let (mut rest, mut offset, mut chunks) = (&mut self.bytes[..], 0, Vec::new());
        for range in ranges {
            let own;
            (own, rest) = rest.split_at_mut(range.len());
            self.runs.push(Run { address: range.start, length: range.len(), offset });
            chunks.extend(range.clone().step_by(CHUNK_BYTES).zip(own.chunks_mut(CHUNK_BYTES)));
            offset += range.len();
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.min(MOST_THREADS).min(offset / CHUNK_BYTES);
        let chunks = Mutex::new(chunks);
        let copy_one = || {
            let (address, into) = chunks.lock().ok()?.pop()?;
            let mut done = 0;
            while done < into.len() {
                // A page that cannot be read is stepped over.
                done += process.read_into(address + done, &mut into[done..]) + PAGE_BYTES;
            }
            Some(())
        };
        std::thread::scope(|scope| {
            for _ in 1..threads {
                let helper = std::thread::Builder::new();
                let _slower_without = helper.spawn_scoped(scope, || while copy_one().is_some() {});
            }
            while copy_one().is_some() {
                on_progress();
            }
        });
        Ok(())
    }

    /// More than any [`Image::offset`].
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Where in the image an address is, and how many bytes it has from there on.
    #[inline]
    fn place(&self, address: usize) -> Option<(usize, usize)> {
        let mut run = self.latest.get();
        if address.wrapping_sub(run.address) >= run.length {
            let position = self.runs.partition_point(|run| run.address + run.length <= address);
            run = *self.runs.get(position).filter(|run| run.address <= address)?;
            self.latest.set(run);
        }
        let inside = address - run.address;
        Some((run.offset + inside, run.length - inside))
    }

    /// Numbers the bytes that it has, without gaps.
    #[inline]
    pub fn offset(&self, address: usize) -> Option<usize> {
        Some(self.place(address)?.0)
    }

    /// The reverse of [`Image::offset`].
    pub fn address(&self, offset: usize) -> Option<usize> {
        let position = self.runs.partition_point(|run| run.offset + run.length <= offset);
        self.runs.get(position).map(|run| run.address + (offset - run.offset))
    }

    /// As much of a range as it has without a gap.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> &[u8] {
        let (offset, length) = self.place(range.start).unwrap_or_default();
        &self.bytes[offset..offset + length.min(range.len())]
    }
}

impl Source for Image {
    fn read_into(&self, address: usize, into: &mut [u8]) -> usize {
        let bytes = self.slice(address..address.saturating_add(into.len()));
        into[..bytes.len()].copy_from_slice(bytes);
        bytes.len()
    }
}

#[test]
fn an_image_has_its_ranges_as_they_were_and_nothing_between() {
    let mut original = Vec::from_iter((0..3 * CHUNK_BYTES).map(|at| (at / PAGE_BYTES) as u8));
    let (base, mut image) = (original.as_ptr() as usize, Image::default());
    let start = base.next_multiple_of(PAGE_BYTES);
    let ranges = [start..start + PAGE_BYTES, start + 2 * PAGE_BYTES..start + 10 * (1 << 20)];
    image.copy(Process::own(), &ranges, &|| {}).unwrap();
    for range in ranges.clone() {
        assert!(
            image.slice(range.start..usize::MAX) == &original[range.start - base..range.end - base]
        );
        assert_eq!(image.address(image.offset(range.end - 1).unwrap()), Some(range.end - 1));
    }
    original.fill(0);
    assert_ne!(image.slice(ranges[1].clone())[0], 0);
    assert_eq!(
        [start - 1, start + PAGE_BYTES, ranges[1].end].map(|it| image.offset(it)),
        [None; 3]
    );
}
