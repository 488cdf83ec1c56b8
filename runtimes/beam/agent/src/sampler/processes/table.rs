//! The table of processes: `erts_proc`, an `ErtsPTab`.

use std::ops::Range;

use super::super::image::Image;
use super::super::memory::{WORD, read_word};
use super::super::terms::{Term, is_local_pid};
use super::exhibits::Exhibits;

pub struct Table {
    start: usize,
    /// A power of two.
    pub slots: usize,
    /// Where a pid has its slot: in its upper half on OTP 25, and just above its tag later.
    shift: u32,
}

impl Table {
    /// Its address is followed by its size, in one of the next two words.
    pub fn find(image: &Image, exhibits: &Exhibits<'_>, host: usize) -> Option<Self> {
        let slots = exhibits.process_limit.next_power_of_two();
        let has_size = |words: &[usize]| words.iter().any(|&word| word as u32 as usize == slots);
        let starts = image.search::<3>().filter(|(_, words)| has_size(&words[1..]));
        let mut tables =
            starts.flat_map(|(_, [start, ..])| [32, 4].map(|shift| Self { start, slots, shift }));
        tables.find(|table| {
            let last = table.start.wrapping_add((slots - 1) * WORD);
            table.address_of(exhibits.host.as_c_arg()) == Some(host) && read_word(last).is_some()
        })
    }

    pub fn slot_of(&self, pid: Term) -> usize {
        pid >> self.shift & (self.slots - 1)
    }

    /// `None` if the process has gone.
    pub fn address_of(&self, pid: Term) -> Option<usize> {
        let address = read_word(self.start.wrapping_add(self.slot_of(pid) * WORD))?;
        (is_local_pid(pid) && read_word(address) == Some(pid)).then_some(address)
    }

    /// Gives `found` each slot that has a process, with its address. Slots past the end wrap around.
    /// Most are empty, and the loop is written to pass those quickly in a debug build too.
    pub fn each(&self, slots: Range<usize>, mut found: impl FnMut(usize, usize)) {
        const LINE: usize = 8;
        let mut next = slots.start / LINE;
        while next < slots.end / LINE {
            let line = next & (self.slots / LINE - 1);
            next += 1;
            // SAFETY: the table has so many slots, and is never freed.
            let [a, b, c, d, e, f, g, h] =
                unsafe { *((self.start + line * LINE * WORD) as *const [usize; LINE]) };
            if a | b | c | d | e | f | g | h != 0 {
                let taken = [a, b, c, d, e, f, g, h].into_iter().zip(line * LINE..);
                taken.filter(|it| it.0 != 0).for_each(|(address, slot)| found(slot, address));
            }
        }
    }

    /// The address of a process, or zero.
    #[inline]
    pub fn at(&self, slot: usize) -> usize {
        // SAFETY: the table has so many slots, and is never freed.
        unsafe { (self.start as *const usize).add(slot & (self.slots - 1)).read_volatile() }
    }
}
