//! Atoms, pids and schedulers. ERTS exports only the NIF interface, so the rest is searched for.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Acquire;

use super::Rejected;
use super::image::Image;
use super::memory::{Mapped, WORD, read_array, read_word};
use super::specimen::Specimen;
use super::terms::{TAG_BITS, Term, is_local_pid};

/// How far into a scheduler's data its process is looked for.
const SCHEDULER_WORDS: usize = 64;
/// `INDEX_PAGE_SIZE`.
const PAGE_ATOMS: usize = 1024;

/// `ErtsCodeMFA`: two atoms and a plain number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Mfa {
    pub module: Term,
    pub function: Term,
    pub arity: usize,
}

pub fn symbol(name: &CStr) -> Option<usize> {
    // SAFETY: `name` ends with a zero byte.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address as usize)
}

/// # Safety
/// `F` is the type of the function with this name.
unsafe fn function<F>(name: &'static CStr) -> Result<F, Rejected> {
    // SAFETY: a function pointer is an address.
    let function = symbol(name).map(|address| unsafe { std::mem::transmute_copy(&address) });
    function.ok_or(Rejected::Symbol(name))
}

pub struct Erts {
    pub image: Image,
    /// `sched_data_key`.
    scheduler_key: libc::pthread_key_t,
    /// In a scheduler's data, in words.
    current_process: usize,
    get_atom: unsafe extern "C" fn(*mut c_void, Term, *mut u8, c_uint, c_int) -> c_int,
    /// Whether `get_atom` does, as it does from OTP 26 on.
    gives_utf8: bool,
    snprintf: unsafe extern "C" fn(*mut u8, usize, *const c_char, ...) -> c_int,
    /// The address of the number of atoms.
    atom_count: usize,
}

impl Erts {
    /// Runs in the specimen.
    pub fn find(specimen: &Specimen<'_>) -> Result<Self, Rejected> {
        let image = Image::new();
        let (scheduler_key, current_process) = find_scheduler(specimen.pid.as_c_arg())
            .ok_or(Rejected::Layout("a scheduler's data"))?;
        let atom_count =
            find_atom_count(&image, specimen).ok_or(Rejected::Layout("its atom table"))?;
        // SAFETY: these are the declarations in `erl_nif.h`.
        let (get_atom, snprintf) =
            unsafe { (function(c"enif_get_atom")?, function(c"enif_snprintf")?) };
        let gives_utf8 = symbol(c"enif_make_new_atom").is_some();
        Ok(Self {
            image,
            gives_utf8,
            scheduler_key,
            current_process,
            get_atom,
            snprintf,
            atom_count,
        })
    }

    /// The calling thread's `ErtsSchedulerData`.
    pub fn scheduler_data(&self) -> Option<usize> {
        thread_value(self.scheduler_key)
    }

    /// The address of the process that a scheduler runs.
    pub fn current_process(&self, scheduler: usize) -> Option<usize> {
        // SAFETY: every scheduler's data has this field, and lasts as long as the VM.
        let address =
            unsafe { (scheduler as *const usize).add(self.current_process).read_volatile() };
        (address != 0).then_some(address)
    }

    pub fn is_atom(&self, term: Term) -> bool {
        const TAG: usize = 0b1011;
        // SAFETY: it lies inside a static of ERTS.
        let count = unsafe { AtomicU32::from_ptr(self.atom_count as *mut u32) }.load(Acquire);
        term % (1 << TAG_BITS) == TAG && term >> TAG_BITS < count as usize
    }

    pub fn read_mfa(&self, memory: &Mapped, address: usize) -> Option<Mfa> {
        self.mfa(memory.array(address)?)
    }

    pub fn mfa(&self, [module, function, arity]: [usize; 3]) -> Option<Mfa> {
        // Some tables keep the arity in half a word.
        let mfa = Mfa { module, function, arity: arity as u32 as usize };
        (self.is_atom(module) && self.is_atom(function) && mfa.arity <= 255).then_some(mfa)
    }

    /// An atom's text in UTF-8, or nothing if that does not fit. Printing it with `%T` would take
    /// the lock of the atom table.
    pub fn atom_text<'a>(&self, atom: Term, buffer: &'a mut [u8]) -> &'a [u8] {
        const LATIN1: c_int = 1;
        const UTF8: c_int = 2;
        if !self.is_atom(atom) {
            return &[];
        }
        let (text, size) = (buffer.as_mut_ptr(), buffer.len() as c_uint);
        let encoding = if self.gives_utf8 { UTF8 } else { LATIN1 };
        // SAFETY: the atom exists, the buffer has that size, and the environment is not used.
        let written = unsafe { (self.get_atom)(std::ptr::null_mut(), atom, text, size, encoding) };
        match (written as usize).checked_sub(1) {
            Some(length) if self.gives_utf8 || buffer[..length].is_ascii() => &buffer[..length],
            _ if self.gives_utf8 => &[],
            _ => self.stored_text(atom, buffer).unwrap_or_default(),
        }
    }

    /// From OTP 25's `Atom`, through the pages of `seg_table`.
    fn stored_text<'a>(&self, atom: Term, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let (pages, index) =
            (read_word((self.atom_count + 4).next_multiple_of(WORD))?, atom >> TAG_BITS);
        let page = read_word(pages + index / PAGE_ATOMS * WORD)?;
        let [_next, _hash, _index, length, name] =
            read_array(read_word(page + index % PAGE_ATOMS * WORD)?)?;
        Some(Mapped::NOTHING.bytes(name, buffer.get_mut(..length as u16 as usize)?))
    }

    /// Nothing, unless it is a local pid. Printing one allocates nothing and takes no lock.
    pub fn pid_text<'a>(&self, pid: Term, buffer: &'a mut [u8]) -> &'a [u8] {
        if !is_local_pid(pid) {
            return &[];
        }
        // SAFETY: the buffer has that size, and `%T` takes one term.
        let length =
            unsafe { (self.snprintf)(buffer.as_mut_ptr(), buffer.len(), c"%T".as_ptr(), pid) };
        &buffer[..(length.max(0) as usize).min(buffer.len() - 1)]
    }
}

/// Where the C stack starts whenever a normal scheduler's compiled code calls C: at its registers,
/// which are the first field of its data.
pub fn c_stack_base(scheduler: usize) -> usize {
    // SAFETY: a scheduler's data lasts as long as the VM.
    unsafe { (scheduler as *const usize).read_volatile() }
}

fn thread_value(key: libc::pthread_key_t) -> Option<usize> {
    // SAFETY: it only reads, and gives null for a key in range that is not in use.
    Some(unsafe { libc::pthread_getspecific(key) }.addr()).filter(|&value| value != 0)
}

/// The key of the value that points to the top of this thread's stack and to the running process,
/// and the position of that process.
fn find_scheduler(pid: Term) -> Option<(libc::pthread_key_t, usize)> {
    /// `PTHREAD_KEYS_MAX`.
    const KEYS: libc::pthread_key_t = if cfg!(target_env = "musl") { 128 } else { 1024 };
    const DEEPEST_C_STACK: usize = 256 << 10;
    let here = (&raw const pid).addr();
    (0..KEYS).find_map(|key| {
        let fields: [usize; SCHEDULER_WORDS] = read_array(thread_value(key)?)?;
        let position = fields.iter().position(|&field| read_word(field) == Some(pid))?;
        (fields[0].wrapping_sub(here) < DEEPEST_C_STACK).then_some((key, position))
    })
}

/// An `IndexTable` ends with `size`, `limit` and `entries`. The last is raised when an atom is whole.
fn find_atom_count(image: &Image, specimen: &Specimen<'_>) -> Option<usize> {
    const ADDED_SINCE: usize = 1 << 16;
    image.search().find_map(|(address, [first, second])| {
        let halves = [first, first >> 32, second, second >> 32].map(|half| half as u32 as usize);
        let position = halves.windows(3).position(|fields| {
            let (size, limit, entries) = (fields[0], fields[1], fields[2]);
            limit == specimen.atom_limit
                && entries.wrapping_sub(specimen.atom_count) < ADDED_SINCE
                && size == entries.next_multiple_of(PAGE_ATOMS)
        })?;
        Some(address + (position + 2) * WORD / 2)
    })
}
