//! `--mode exact`. Each entry of the interpreter's dispatch table is replaced by a stub that counts
//! the step from the previous instruction to this one. Traces would bypass it, so the JIT is off.

use std::cell::UnsafeCell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use vmscope_agent::detour::make_executable;
use vmscope_agent::output;
use vmscope_luajit_vm::protocol::kind;
use vmscope_luajit_vm::structures::Layout;

use crate::arch::{self, CountingData};

const ENTRIES: usize = 1 << 18;
const STUB_BYTES: usize = 96;
/// Room for 128 stubs, up to a boundary of the largest pages.
const CODE_BYTES: usize = 64 << 10;
/// `FUNCF` to `JFUNCV`. Built-ins have no bytecode to count.
const LUA_HEADERS: usize = 6;
const EDGES_PER_RECORD: usize = 64;

/// A step, as the interpreter's PCs: each is the address after its instruction.
#[repr(C, align(32))]
pub struct Entry {
    to: AtomicU64,
    from: AtomicU64,
    count: AtomicU64,
}

/// Follows the stubs in their mapping, so that they can reach it.
#[repr(C)]
struct Data {
    previous: AtomicU64,
    entries_address: usize,
    on_miss: usize,
    originals: [usize; 128],
    _rest_of_page: [usize; CODE_BYTES / 8 - 131],
    /// Indexed by a hash of the step. One that is pushed out goes to the ledger.
    entries: [Entry; ENTRIES],
}

const _: () = assert!(offset_of!(Data, entries) == CODE_BYTES);

#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, _: &[u8]) {}

    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct Ledger {
    occupied: Vec<&'static Entry>,
    displaced: HashMap<(u64, u64), u64, BuildHasherDefault<AddressHasher>>,
}

#[derive(Default)]
pub struct Counters {
    /// Zero unless this state is counted.
    block: AtomicUsize,
    is_on: AtomicBool,
    /// Guards the ledger, against a signal handler and a thread that exits the process.
    busy: AtomicBool,
    ledger: UnsafeCell<Ledger>,
}

impl Counters {
    fn with_ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        if self.busy.swap(true, Acquire) {
            return None;
        }
        // SAFETY: we hold `busy`.
        let result = work(unsafe { &mut *self.ledger.get() });
        self.busy.store(false, Release);
        Some(result)
    }

    /// On a miss, evicts this entry and gives it to the edge (from, to). True if that is new.
    pub fn claim(&self, entry: &'static Entry, from: u64, to: u64) -> Option<bool> {
        self.with_ledger(|ledger| {
            let old = (entry.from.swap(from, Relaxed), entry.to.swap(to, Relaxed));
            match old {
                (_, 0) => ledger.occupied.push(entry),
                _ => *ledger.displaced.entry(old).or_default() += entry.count.swap(0, Relaxed),
            }
            !ledger.displaced.contains_key(&(from, to))
        })
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Empty unless this state is counted.
    pub fn stubs(&self) -> Range<usize> {
        let block = self.block.load(Relaxed);
        block..if block == 0 { 0 } else { block + CODE_BYTES }
    }

    /// # Safety
    /// `global` is the state's, whose JIT is off and which has no hook.
    pub unsafe fn start(&self, layout: &Layout, global: usize, on_miss: usize) -> Option<()> {
        let anywhere = std::ptr::null_mut();
        let (table, opcodes) =
            (global + layout.dispatch?.dynamic, usize::from(layout.funcf) + LUA_HEADERS);
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new and zeroed, and the table has an entry for each opcode.
        unsafe {
            let block = libc::mmap(anywhere, CODE_BYTES + size_of::<Data>(), access, flags, -1, 0);
            let block = (block != libc::MAP_FAILED).then_some(block as usize)?;
            let data = &mut *((block + CODE_BYTES) as *mut Data);
            (data.entries_address, data.on_miss) = (data.entries.as_ptr() as usize, on_miss);
            data.originals
                .get_mut(..opcodes)?
                .copy_from_slice(std::slice::from_raw_parts(table as _, opcodes));
            for opcode in 0..opcodes {
                let address = block + opcode * STUB_BYTES;
                let field = |offset| block + CODE_BYTES + offset;
                let data = CountingData {
                    previous: field(offset_of!(Data, previous)),
                    entries_address: field(offset_of!(Data, entries_address)),
                    entries: ENTRIES,
                    on_miss: field(offset_of!(Data, on_miss)),
                    original: field(offset_of!(Data, originals) + 8 * opcode),
                };
                let code = arch::counting_stub(address, &data)?;
                code.as_ptr().copy_to(address as *mut u8, code.len());
            }
            make_executable(block, CODE_BYTES)?;
            self.block.store(block, Relaxed);
            self.is_on.store(true, Relaxed);
            self.divert(layout, global).map(drop)
        }
    }

    /// Puts the stubs into the table wherever the VM has its own code, as it does again whenever
    /// a hook comes or goes. Returns whether any was missing. Safe in a signal handler.
    ///
    /// # Safety
    /// `global` is the state's, and no other thread runs it.
    pub unsafe fn divert(&self, layout: &Layout, global: usize) -> Option<bool> {
        let block = self.stubs().next().filter(|_| self.is_on())?;
        let (tables, funcf) = (layout.dispatch?, usize::from(layout.funcf));
        // SAFETY: `start` has made it, and only the entries change after that.
        let originals = unsafe { &(*((block + CODE_BYTES) as *const Data)).originals };
        let mut missing = false;
        // Under a hook, the first table leads to the hook, which goes on through the second.
        for (table, opcodes) in [(tables.dynamic, funcf + LUA_HEADERS), (tables.fixed, funcf)] {
            for (opcode, original) in originals[..opcodes].iter().enumerate() {
                // SAFETY: inside the state's dispatch table.
                let entry = unsafe { AtomicUsize::from_ptr((global + table + 8 * opcode) as _) };
                missing |= entry
                    .compare_exchange(*original, block + opcode * STUB_BYTES, Relaxed, Relaxed)
                    .is_ok();
            }
        }
        Some(missing)
    }

    /// Sends the counts so far. Safe in a signal handler.
    pub fn report(&self, state: u32) {
        self.with_ledger(|ledger| {
            let held = ledger.occupied.iter().map(|entry| {
                (entry.from.load(Relaxed), entry.to.load(Relaxed), entry.count.swap(0, Relaxed))
            });
            let displaced = ledger
                .displaced
                .iter_mut()
                .map(|((from, to), count)| (*from, *to, std::mem::take(count)));
            let mut edges = held.chain(displaced).filter(|(.., count)| *count > 0).peekable();
            let at = vmscope_target::clock::now_ns();
            while edges.peek().is_some() {
                let mut batch = [[0; 3]; EDGES_PER_RECORD];
                let filled = batch
                    .iter_mut()
                    .zip(&mut edges)
                    .map(|(place, edge)| *place = edge.into())
                    .count();
                output::emit(kind::EDGES, &|out| {
                    batch[..filled]
                        .as_flattened()
                        .iter()
                        .fold(out.u32(state).u64(at), |out, word| out.u64(*word))
                        .end()
                });
            }
        });
    }

    /// Drops the counts, as is needed before an address can get a new meaning.
    pub fn clear(&self) {
        self.with_ledger(|ledger| {
            ledger.displaced.clear();
            for entry in ledger.occupied.drain(..) {
                [&entry.to, &entry.count].into_iter().for_each(|word| word.store(0, Relaxed));
            }
        });
    }

    /// Gives the table back to the VM. Safe in a signal handler.
    ///
    /// # Safety
    /// As for `divert`, and no stub is running.
    pub unsafe fn withdraw(&self, layout: &Layout, global: usize) -> Option<()> {
        let stubs = self.stubs();
        let (block, tables) = (stubs.clone().next()?, layout.dispatch?);
        self.is_on.swap(false, Relaxed).then_some(())?;
        // SAFETY: inside the state's dispatch table. Then the counts read as zeros. The rest of the
        // data stays: on aarch64 the interpreter may have loaded a stub's address, and go there yet.
        unsafe {
            let originals = &(*((block + CODE_BYTES) as *const Data)).originals;
            for address in (tables.dynamic..tables.fixed + 8 * usize::from(layout.funcf)).step_by(8)
            {
                let entry = (global + address) as *mut usize;
                if stubs.contains(&*entry) {
                    *entry = originals[(*entry - block) / STUB_BYTES];
                }
            }
            let entries = block + CODE_BYTES + offset_of!(Data, entries);
            libc::madvise(entries as _, ENTRIES * size_of::<Entry>(), libc::MADV_DONTNEED);
        }
        Some(())
    }

    /// # Safety
    /// As for `withdraw`.
    pub unsafe fn stop(&self, layout: &Layout, global: usize) -> Option<()> {
        let block = self.stubs().next()?;
        // SAFETY: by this function's contract. Then nothing leads to the mapping any more.
        unsafe {
            self.withdraw(layout, global);
            self.block.store(0, Relaxed);
            // At exit, another thread may be reading the entries. The mapping then stays.
            self.with_ledger(|ledger| {
                ledger.displaced.clear();
                ledger.occupied.clear();
                libc::munmap(block as _, CODE_BYTES + size_of::<Data>());
            });
        }
        Some(())
    }
}
