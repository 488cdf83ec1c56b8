//! ERTS's `bif_table`.

use super::Rejected;
use super::erts::{Erts, Mfa};
use super::memory::WORD;

/// A `BifEntry` is the name, the C function, and two more words.
const ENTRY_BYTES: usize = size_of::<Mfa>() + 3 * WORD;
const FEWEST_BIFS: usize = 300;

pub struct Bifs {
    /// By the address of their C function.
    entries: Vec<(usize, Mfa)>,
    pub length: Mfa,
}

impl Bifs {
    pub fn find(erts: &Erts) -> Result<Self, Rejected> {
        let starts = erts.image.search().filter(|&(_, [module, function, _, address])| {
            erts.is_atom(module) && erts.is_atom(function) && erts.image.code.contains(&address)
        });
        let mut tables = starts.filter_map(|(start, _)| Self::read(erts, start));
        tables.next().ok_or(Rejected::Layout("its table of BIFs"))
    }

    fn read(erts: &Erts, start: usize) -> Option<Self> {
        let memory = &erts.image.segment_at(start);
        let read =
            |entry| Some((memory.word(entry + size_of::<Mfa>())?, erts.read_mfa(memory, entry)?));
        let mut entries: Vec<_> = (start..).step_by(ENTRY_BYTES).map_while(read).collect();
        entries.sort_by_key(|&(address, _)| address);
        let is_length =
            |mfa: &Mfa| mfa.arity == 1 && erts.atom_text(mfa.function, &mut [0; 16]) == b"length";
        let length = entries.iter().map(|&(_, mfa)| mfa).find(is_length)?;
        (entries.len() >= FEWEST_BIFS).then_some(Self { entries, length })
    }

    pub fn at(&self, address: usize) -> Option<Mfa> {
        let position = self.entries.binary_search_by_key(&address, |&(address, _)| address).ok()?;
        Some(self.entries[position].1)
    }

    /// False for a name under which a BIF goes on after it has yielded: `ets:select_trap/1`.
    pub fn has(&self, mfa: Mfa) -> bool {
        self.entries.iter().any(|&(_, known)| known == mfa)
    }
}
