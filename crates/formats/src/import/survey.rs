//! Checks pprof against the limits before a profile is built from it. A frame of one byte becomes
//! about 200 in a profile, and takes at most 20 here.

use std::hash::{BuildHasher, RandomState};

use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::fields::{PPROF_BYTES, damaged, next_field};
use super::{DEPTH, FUNCTIONS, ImportError, Limit};
use crate::proto;

const FACTS: Limit = Limit { most: 10_000_000, what: "10 million distinct stacks and values" };
/// Decoded entries are many times the size of their encoding, so each kind has a bound.
const ENTRY_BYTES: Limit = Limit { most: 4 << 20, what: "4 MiB in one pprof entry" };
const ENTRIES: Limit = Limit { most: 10_000_000, what: "10 million entries in pprof's tables" };
const LOCATIONS: Limit = Limit { most: 3_000_000, what: "3 million locations" };
const SAMPLE_TYPES: Limit = Limit { most: 256, what: "256 sample types" };
const FRAMES: Limit = Limit { most: 100_000_000, what: "100 million frames in all" };

/// After this, each sample has a value for each type, none negative, and only known locations.
pub fn check(bytes: &[u8]) -> Result<(), ImportError> {
    let sizes = Sizes::of(bytes)?;
    sizes.check_names(bytes)?;
    // Telling stacks apart is the slow part, and few files are large enough to need it.
    if FACTS.check(sizes.frames_and_values(bytes)?).is_err() {
        sizes.check_distinct(bytes)?;
    }
    Ok(())
}

/// The entries with this tag.
pub fn entries<M: Message + Default>(
    mut rest: &[u8],
    tag: u64,
) -> impl Iterator<Item = Result<M, ImportError>> {
    let fields = std::iter::from_fn(move || next_field(&mut rest));
    fields.filter(move |field| field.tag == tag).map(|it| M::decode(it.content).map_err(damaged))
}

#[derive(Clone, Copy)]
struct Text {
    bytes: u32,
    /// It is the key of a label that keeps samples apart.
    is_key: bool,
}

/// As much of the tables as it takes to measure what refers to them.
#[derive(Default)]
struct Sizes {
    sample_types: usize,
    texts: Vec<Text>,
    /// How many frames each location stands for.
    frames: FxHashMap<u64, usize>,
}

impl Sizes {
    fn of(mut rest: &[u8]) -> Result<Self, ImportError> {
        let mut sizes = Self::default();
        let (mut entries, mut functions, mut locations) = (0, 0, 0);
        let mut addresses = FxHashSet::default();
        while !rest.is_empty() {
            let field = next_field(&mut rest).ok_or_else(|| damaged("a field is not whole"))?;
            ENTRY_BYTES.check(field.whole.len())?;
            match field.tag {
                proto::SAMPLE_TAG => continue,
                proto::SAMPLE_TYPE_TAG => sizes.sample_types += 1,
                proto::FUNCTION_TAG => functions += 1,
                proto::LOCATION_TAG => {
                    let location = proto::Location::decode(field.content).map_err(damaged)?;
                    locations += 1;
                    entries += location.line.len();
                    sizes.frames.insert(location.id, location.line.len().max(1));
                    addresses.extend(location.line.is_empty().then_some(location.address));
                }
                proto::STRING_TAG => {
                    let text = String::from_utf8_lossy(field.content);
                    let keys = [proto::THREAD_LABEL, proto::STATE_LABEL, proto::ACTIVITY_LABEL];
                    let is_key = keys.contains(&&*text);
                    sizes.texts.push(Text { bytes: text.len() as u32, is_key });
                }
                _ => {}
            }
            entries += 1;
            ENTRIES.check(entries)?;
            LOCATIONS.check(locations)?;
            SAMPLE_TYPES.check(sizes.sample_types)?;
            FUNCTIONS.check(functions + addresses.len())?;
        }
        Ok(sizes)
    }

    fn text(&self, index: i64) -> Option<Text> {
        self.texts.get(usize::try_from(index).ok()?).copied()
    }

    /// Many functions or sample types can share one long string, and each gets a copy.
    fn check_names(&self, bytes: &[u8]) -> Result<(), ImportError> {
        let functions = entries::<proto::Function>(bytes, proto::FUNCTION_TAG)
            .map(|function| function.map(|it| [it.shown_name(), it.filename]));
        let types = entries::<proto::ValueType>(bytes, proto::SAMPLE_TYPE_TAG)
            .map(|kind| kind.map(|it| [it.name, it.unit]));
        let mut copied = 0;
        for names in functions.chain(types) {
            let texts = names?.into_iter().filter_map(|index| self.text(index));
            copied += texts.map(|text| text.bytes as usize).sum::<usize>();
            PPROF_BYTES.check(copied)?;
        }
        Ok(())
    }

    fn frames_and_values(&self, bytes: &[u8]) -> Result<usize, ImportError> {
        let (mut frames, mut values) = (0, 0);
        for sample in entries::<proto::Sample>(bytes, proto::SAMPLE_TAG) {
            let sample = sample?;
            if sample.value.len() != self.sample_types {
                return Err(damaged("a sample does not have one value for each type"));
            }
            if sample.value.iter().any(|value| *value < 0) {
                return Err(ImportError::Negative);
            }
            let mut depth = 0;
            for id in &sample.location_id {
                let missing = || damaged(format!("location {id} is missing"));
                depth += self.frames.get(id).ok_or_else(missing)?;
                DEPTH.check(depth)?;
            }
            frames += depth;
            values += sample.value.len();
            FRAMES.check(frames)?;
        }
        Ok(frames + values)
    }

    /// Keeps only a hash of each stack and value. The hash has a random key, so that a file cannot
    /// be made to collide.
    fn check_distinct(&self, bytes: &[u8]) -> Result<(), ImportError> {
        let (hasher, mut seen, mut facts) = (RandomState::new(), FxHashSet::default(), 0);
        let mut count = |hash: u64, weight: usize| {
            facts += if seen.insert(hash) { weight } else { 0 };
            FACTS.check(facts)
        };
        for sample in entries::<proto::Sample>(bytes, proto::SAMPLE_TAG) {
            let sample = sample?;
            let mut hash = 0;
            for id in sample.location_id.iter().rev() {
                hash = hasher.hash_one((hash, id));
                count(hash, self.frames[id])?;
            }
            for label in &sample.label {
                if self.text(label.key).is_some_and(|text| text.is_key) {
                    hash = hasher.hash_one((hash, label.key, label.text));
                }
            }
            for (position, _) in (0u16..).zip(&sample.value).filter(|(_, value)| **value > 0) {
                count(hasher.hash_one((hash, position)), 1)?;
            }
        }
        Ok(())
    }
}
