//! Reads who a process is from the process itself, so that one that lives for a millisecond has a
//! name too. Safe in a signal handler.

use std::io::{Cursor, Write};

use rustler::Env;

use super::erts::{Erts, Mfa};
use super::label::{Binaries, Label};
use super::memory::{Mapped, WORD, read_array, read_word};
use super::specimen::Specimen;
use super::terms::{self, TAG_BITS, Term};
use crate::wire::identity::{MOST_BYTES, SEPARATOR};

/// How far into a process its fields are looked for.
const PROCESS_WORDS: usize = 96;
/// How far into a `RegProc`.
const REGISTRATION_WORDS: usize = 6;
/// `sizeMask`, `usedSlots`, `arraySize`, `splitPosition` and `numElements`.
const DICTIONARY_HEADER_BYTES: usize = 24;
const NAME_BYTES: usize = 255;
const LABEL_BYTES: usize = 160;

/// Positions are in words.
pub struct Identities {
    initial_call: usize,
    leader: usize,
    dictionary: usize,
    registration: usize,
    /// Inside a registration.
    name: usize,
    call_key: Term,
    label_keys: Vec<Term>,
    binaries: Option<Binaries>,
}

/// What is known of a process.
pub struct Traits {
    pub pid: Term,
    pub name: Option<Term>,
    /// What it was spawned with.
    pub spawned: Option<Mfa>,
    /// What `proc_lib` or a behaviour says that it was spawned for.
    pub declared: Option<Term>,
    pub label: Option<Term>,
    pub leader: Term,
}

impl Identities {
    pub fn calibrate(env: Env<'_>, erts: &Erts, specimen: &Specimen<'_>) -> Option<Self> {
        let process = erts.current_process(erts.scheduler_data()?)?;
        let fields: [usize; PROCESS_WORDS] = read_array(process)?;
        let (module, function, arity) = specimen.initial_call;
        let call = Mfa { module: module.as_c_arg(), function: function.as_c_arg(), arity };
        let is_call =
            |at: &usize| erts.read_mfa(&Mapped::NOTHING, process + at * WORD) == Some(call);
        let is_dictionary = |&field: &usize| {
            let mut entries = specimen.dictionary.iter();
            entries.all(|(key, value)| get(field, key.as_c_arg()) == Some(value.as_c_arg()))
        };
        let (registration, name) = fields.iter().enumerate().find_map(|(position, &field)| {
            let words = registration_of(process, field)?;
            Some((position, words.iter().position(|&word| word == specimen.name.as_c_arg())?))
        })?;
        Some(Self {
            initial_call: (0..PROCESS_WORDS).find(is_call)?,
            leader: fields.iter().position(|&field| field == specimen.leader.as_c_arg())?,
            dictionary: fields.iter().position(is_dictionary)?,
            registration,
            name,
            call_key: specimen.call_key.as_c_arg(),
            label_keys: specimen.label_keys.iter().map(|key| key.as_c_arg()).collect(),
            binaries: Binaries::calibrate(
                specimen.binary.to_term(env).as_c_arg(),
                &specimen.binary,
            ),
        })
    }

    /// `process` is the address of the process.
    pub fn traits(&self, erts: &Erts, process: usize) -> Option<Traits> {
        let fields: [usize; PROCESS_WORDS] = read_array(process)?;
        let dictionary = fields[self.dictionary];
        let registration = registration_of(process, fields[self.registration]);
        Some(Traits {
            pid: fields[0],
            name: registration.map(|words| words[self.name]),
            spawned: erts.mfa(*fields[self.initial_call..].first_chunk()?),
            declared: get(dictionary, self.call_key),
            label: self.label_keys.iter().find_map(|&key| get(dictionary, key)),
            leader: fields[self.leader],
        })
    }

    /// The address and the number of the terms that hold a dictionary's entries.
    pub fn buckets(&self, process: &[usize]) -> Option<(usize, usize)> {
        let dictionary = process[self.dictionary];
        Some((dictionary + DICTIONARY_HEADER_BYTES, read_word(dictionary)? >> 32))
    }

    /// As [`Identity::read`](crate::wire::identity::Identity::read) takes it.
    pub fn write<'a>(
        &self,
        erts: &Erts,
        traits: &Traits,
        buffer: &'a mut [u8; MOST_BYTES],
    ) -> &'a [u8] {
        let call = initial_call(erts, traits);
        let [text, module_text] = &mut [[0; 1024]; 2];
        let module = call.map_or(&[][..], |call| erts.atom_text(call.module, module_text));
        let mut out = Cursor::new(&mut buffer[..]);
        let mut field = |text: &[u8]| {
            let bytes = text.iter().take(NAME_BYTES).map(|&byte| byte.max(b' '));
            // All fields together fit.
            bytes.chain([SEPARATOR]).for_each(|byte| _ = out.write(&[byte]));
        };
        field(erts.pid_text(traits.pid, text));
        field(erts.pid_text(traits.leader, text));
        field(traits.name.map_or(&[], |name| erts.atom_text(name, text)));
        field(module);
        field(call.map_or(&[], |call| erts.atom_text(call.function, text)));
        let mut arity = Cursor::new([0; 3]);
        _ = write!(arity, "{}", call.map_or(0, |call| call.arity));
        field(&arity.get_ref()[..arity.position() as usize]);
        let label =
            Label { erts, binaries: self.binaries, is_elixir: module.starts_with(b"Elixir.") };
        field(traits.label.map_or(&[], |term| label.print(term, &mut text[..LABEL_BYTES])));
        let length = out.position() as usize;
        &buffer[..length]
    }
}

/// The declared one, unless that is only `erlang:apply/2` and the other says more.
fn initial_call(erts: &Erts, traits: &Traits) -> Option<Mfa> {
    let declared = traits.declared.and_then(terms::tuple).and_then(|[module, function, arity]| {
        erts.mfa([module, function, terms::small_integer(arity)? as usize])
    });
    let says_something =
        |call: &Mfa| !matches!(erts.atom_text(call.module, &mut [0; 16]), b"erlang" | b"proc_lib");
    [declared, traits.spawned]
        .into_iter()
        .flatten()
        .find(says_something)
        .or(declared)
        .or(traits.spawned)
}

/// A `RegProc` points back at its process. The field means something else once that has exited.
fn registration_of(process: usize, field: usize) -> Option<[usize; REGISTRATION_WORDS]> {
    read_array(Some(field).filter(|&field| field != 0)?).filter(|words| words.contains(&process))
}

/// Looks an atom up in a `ProcDict`, a table with linear hashing.
fn get(dictionary: usize, key: Term) -> Option<Term> {
    let sizes = read_word(Some(dictionary).filter(|&address| address != 0)?)?;
    let (mask, used) = (sizes as u32 as usize, sizes >> 32);
    let slot = key >> TAG_BITS & mask;
    let slot = if slot < used { slot } else { slot & mask >> 1 };
    let bucket = read_word(dictionary.wrapping_add(DICTIONARY_HEADER_BYTES + slot * WORD))?;
    let mut entries =
        [bucket].into_iter().chain(terms::list_items(bucket)).filter_map(terms::tuple);
    entries.find_map(|[found, value]| (found == key).then_some(value))
}
