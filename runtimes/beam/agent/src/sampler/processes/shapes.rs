//! Measures terms where they lie. Copying them to measure them could take more memory than there is.

use std::ops::Range;
use std::time::Instant;

use rustler::Binary;
use vmscope_target::memory::{Cached, Memory, Process};

use super::super::memory::{WORD, read_array, read_word};
use super::super::terms::{TAG_BITS, Term, boxed, list_cell};
use super::exhibits::{Exhibits, Processes};

/// What differs between releases in the layout of terms.
pub struct Shapes {
    map_tag: usize,
    fun_tag: usize,
    /// That of a binary which is not on the heap.
    binary_header: usize,
    /// From OTP 27 on it has its first and last bit at this position, and before that its size at 1.
    binary_bounds: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub bytes: usize,
    /// Of the binaries that it refers to, outside the heap.
    pub binaries: usize,
}

/// Counts each part once, however often it is shared.
pub struct Scale<'a> {
    shapes: &'a Shapes,
    memory: Cached<Process>,
    /// Whatever lies outside is a literal. Each has a bit for every word that has been counted.
    areas: Vec<(Range<usize>, Vec<u64>)>,
    deadline: Option<Instant>,
}

impl Shapes {
    pub fn calibrate(exhibits: &Exhibits<'_>) -> Option<Self> {
        let ((map, fun, binary), (proof, proof_words)) = (exhibits.terms, exhibits.proof);
        let tag =
            |term: rustler::Term<'_>| Some(read_word(boxed(term.as_c_arg())?)? % (1 << TAG_BITS));
        let bytes = binary.decode::<Binary<'_>>().ok()?.len();
        let words: [usize; 5] = read_array(boxed(binary.as_c_arg())?)?;
        let bounds = words.windows(2).position(|pair| pair[1].wrapping_sub(pair[0]) == 8 * bytes);
        let shapes = Self {
            map_tag: tag(map)?,
            fun_tag: tag(fun)?,
            binary_header: words[0],
            binary_bounds: if words[1] == bytes { None } else { Some(bounds?) },
        };
        let size = Scale::near(&shapes, proof.as_c_arg(), None).weigh(proof.as_c_arg());
        (size.bytes == proof_words * WORD).then_some(shapes)
    }
}

impl Processes {
    /// `None` for any other term, and for a binary that is short enough to lie on the heap.
    pub fn binary_bytes(&self, term: Term) -> Option<usize> {
        /// From `REFC_BINARY_SUBTAG` to `SUB_BINARY_SUBTAG`.
        const TO_SUB_BINARY: usize = 8;
        let (shapes, words) = (self.shapes.as_ref()?, read_array::<5>(boxed(term)?)?);
        let step = words[0].wrapping_sub(shapes.binary_header) % (1 << TAG_BITS);
        match shapes.binary_bounds {
            Some(at) if step == 0 => Some(words[at + 1].checked_sub(words[at])? / 8),
            None if step == 0 || step == TO_SUB_BINARY => Some(words[1]),
            _ => None,
        }
    }
}

impl<'a> Scale<'a> {
    pub fn new(shapes: &'a Shapes, areas: &[Range<usize>], deadline: Option<Instant>) -> Self {
        let marked = |area: &Range<usize>| (area.clone(), vec![0; area.len() / WORD / 64 + 1]);
        let areas = areas.iter().map(marked).collect();
        Self { shapes, memory: Cached::new(Process::own()), areas, deadline }
    }

    /// For a term that has been copied in one piece.
    pub fn near(shapes: &'a Shapes, term: Term, deadline: Option<Instant>) -> Self {
        const REACH: usize = 256 << 10;
        let area = term.saturating_sub(REACH)..term.saturating_add(REACH);
        Self::new(shapes, std::slice::from_ref(&area), deadline)
    }

    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    pub fn word(&self, address: usize) -> Option<usize> {
        Memory::of(&self.memory).read(address)
    }

    /// As much as there was time for. What a fun has closed over is left out.
    pub fn weigh(&mut self, term: Term) -> Size {
        let (mut size, mut steps) = (Size::default(), 0u32);
        let mut unread: Vec<Range<usize>> = Vec::from_iter(self.count(term, &mut size));
        while let Some(words) = unread.last_mut() {
            let address = words.start;
            words.start += WORD;
            unread.pop_if(|words| words.start >= words.end);
            unread.extend(self.word(address).and_then(|term| self.count(term, &mut size)));
            steps = steps.wrapping_add(1);
            if steps.is_multiple_of(1024) && self.is_late() {
                break;
            }
        }
        size
    }

    /// Adds the term's own words, and gives those of them that are terms.
    fn count(&mut self, term: Term, size: &mut Size) -> Option<Range<usize>> {
        let address = list_cell(term).or(boxed(term))?;
        let (area, marks) = self.areas.iter_mut().find(|(area, _)| area.contains(&address))?;
        let (position, room) = ((address - area.start) / WORD, (area.end - address) / WORD);
        let (marks, mark) = (&mut marks[position / 64], 1 << (position % 64));
        if std::mem::replace(marks, *marks | mark) & mark != 0 {
            return None;
        }
        let (raw, terms) = if boxed(term).is_some() { self.shape(address, size)? } else { (0, 2) };
        let words = raw.checked_add(terms).filter(|&words| words <= room)?;
        size.bytes += words * WORD;
        (terms > 0).then(|| address + raw * WORD..address + words * WORD)
    }

    /// How many words of a boxed term are no terms, and how many terms follow those.
    fn shape(&self, address: usize, size: &mut Size) -> Option<(usize, usize)> {
        let (header, shapes) = (self.word(address)?, self.shapes);
        let field = |position: usize| self.word(address + position * WORD);
        let arity = header >> TAG_BITS;
        if header == shapes.binary_header {
            size.binaries = size.binaries.saturating_add(match shapes.binary_bounds {
                Some(at) => field(at + 1)?.checked_sub(field(at)?)? / 8,
                None => field(1)?,
            });
        }
        Some(match header % (1 << TAG_BITS) {
            0 => (1, arity),
            // `MAKE_MAP_HEADER`: two bits of type, eight of arity, and a bit for each child.
            tag if tag == shapes.map_tag => {
                let children = ((arity >> 10) as u16).count_ones() as usize;
                match arity & 0b11 {
                    0 => (2, field(1)?.checked_add(1)?),
                    1 => (1, children),
                    _ => (2, children),
                }
            }
            tag if tag == shapes.fun_tag => (1 + arity % 256, 0),
            _ => (1 + arity, 0),
        })
    }
}
