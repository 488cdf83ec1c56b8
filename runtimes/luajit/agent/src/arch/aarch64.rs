use std::arch::asm;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::arch::displacement;
use vmscope_luajit_vm::arch::a64::Branch;
use vmscope_luajit_vm::describe::hash;
use vmscope_luajit_vm::structures::Global;
use vmscope_luajit_vm::walk::unwind_to_vm;
use vmscope_target::arch::{FRAME_POINTER, Registers, STACK_POINTER};
use vmscope_target::memory::{Memory, ReadablePages};
use vmscope_target::unwind::Rules;

use super::{CountingData, ENTRY_INDEX_BITS, ENTRY_MULTIPLIER, ENTRY_ROTATION};
use crate::agent::Agent;

/// A state's index in the table of last entries, and the word for the calling thread's entry.
pub fn last_entry(global: usize) -> (usize, usize) {
    let thread: usize;
    // SAFETY: it only reads the address of the thread's control block.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) thread, options(nomem, nostack)) };
    let index = (global as u32).wrapping_mul(ENTRY_MULTIPLIER) >> (32 - ENTRY_INDEX_BITS);
    (index as usize, global.rotate_left(ENTRY_ROTATION) ^ thread)
}

/// The body of a stub that calls `$on_entry` unless [`last_entry`] is in the table `$last`, and
/// goes on at `$originals[$number]`. It keeps four arguments, of which the first is a Lua thread.
macro_rules! entry_stub {
    ($last:path, $on_entry:path, $originals:path, $number:expr) => {
        std::arch::naked_asm!(
            "bti c",
            "ldr x9, [x0, #{global}]",
            "mov w10, #({multiplier} & 0xffff); movk w10, #({multiplier} >> 16), lsl #16",
            "mul w10, w9, w10; lsr w10, w10, #(32 - {bits})",
            "mrs x11, tpidr_el0; eor x9, x11, x9, ror #(64 - {rotation})",
            "adrp x11, {last}; add x11, x11, :lo12:{last}",
            "ldr x11, [x11, x10, lsl #3]; cmp x9, x11; b.eq 2f",
            "stp x29, x30, [sp, #-48]!; stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]",
            "mov x29, sp; bl {on_entry}",
            "ldp x2, x3, [sp, #32]; ldp x0, x1, [sp, #16]; ldp x29, x30, [sp], #48",
            "2: adrp x16, {originals}; add x16, x16, :lo12:{originals}",
            "ldr x16, [x16, #(8 * {number})]; br x16",
            global = const vmscope_luajit_vm::structures::THREAD_GLOBAL,
            multiplier = const crate::arch::ENTRY_MULTIPLIER,
            bits = const crate::arch::ENTRY_INDEX_BITS,
            rotation = const crate::arch::ENTRY_ROTATION,
            number = const $number,
            last = sym $last,
            on_entry = sym $on_entry,
            originals = sym $originals,
        )
    };
}

pub const ALLOCATOR_STUB_BYTES: usize = 12;

/// A row of so many allocators, each of which jumps to `$allocate` with its number as a fifth argument.
macro_rules! allocator_stubs {
    ($allocate:path, $count:expr) => {
        std::arch::naked_asm!(
            ".set .Lnumber, 0; .rept {count}",
            "bti c; movz w4, #.Lnumber; b {allocate}",
            ".set .Lnumber, .Lnumber + 1; .endr",
            count = const $count,
            allocate = sym $allocate,
        )
    };
}

/// In the allocator: the registers of the agent's frame whose stack pointer this is.
#[inline(never)]
pub fn allocator_registers(agent: &Agent, pointer: usize) -> Option<Registers> {
    const MOST_FRAMES: usize = 64;
    const LARGEST_FRAME_BYTES: usize = 4096;
    let (mut frame, pages) = (Registers::default(), ReadablePages::default());
    // SAFETY: it only reads registers. Its clobbers keep it behind the function's prologue.
    unsafe {
        asm!(
            "adr x0, .; mov x1, sp; mov x2, x29",
            out("x0") frame.pc,
            out("x1") frame.general[STACK_POINTER],
            out("x2") frame.general[FRAME_POINTER],
            clobber_abi("C"),
        );
    }
    for _ in 0..MOST_FRAMES {
        if frame.sp().wrapping_sub(pointer) < LARGEST_FRAME_BYTES {
            return Some(frame);
        }
        let rule = agent.unwind_tables.rule(frame.pc.wrapping_sub(1))?;
        if rule.frame_bytes().is_none() {
            // It may have moved to a spare stack, which can lie above.
            frame.general[STACK_POINTER] = 0;
        }
        frame = rule.caller(frame, |address| Memory::of(&pages).read(address))?;
    }
    None
}

/// In the allocator: tells a trace's calls apart. `stack` reaches from the stack pointer to the
/// trace's C frame. Unwinding is slow, so the place of each return address is remembered.
pub fn calling_place(agent: &Agent, global: Global<'_>, stack: Range<usize>) -> Option<[u64; 2]> {
    const SEARCHED_WORDS: usize = 256;
    static KNOWN: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];
    let entry = |key: u64| &KNOWN[(key >> (64 - KNOWN.len().ilog2())) as usize];
    let mut words = stack.clone().step_by(8).rev().take(SEARCHED_WORDS).filter_map(|at| {
        let word: u64 = global.memory.read(at)?;
        Some((word, hash(word, &[(stack.end - at) as u64, stack.len() as u64])))
    });
    let known = words.clone().find(|(_, key)| entry(*key).load(Relaxed) == *key);
    let (word, _) = known.or_else(|| {
        let (registers, pages) =
            (allocator_registers(agent, stack.start)?, ReadablePages::default());
        let trace =
            unwind_to_vm(registers, agent.layout(), &agent.unwind_tables, Memory::of(&pages))?;
        words
            .find(|(word, _)| *word == trace.pc as u64)
            .inspect(|it| entry(it.1).store(it.1, Relaxed))
    })?;
    Some([1, word])
}

/// Code that is being written for an address.
struct Code(usize, Vec<u8>);

impl Code {
    fn add(&mut self, instructions: &[u32]) -> &mut Self {
        self.1.extend(instructions.iter().flat_map(|word| word.to_le_bytes()));
        self
    }

    /// For an `adr`, or an `ldr` of a literal.
    fn relative(&mut self, instruction: u32, target: usize) -> Option<&mut Self> {
        let distance = displacement(self.0 + self.1.len(), target, 19)?;
        Some(self.add(&[instruction | distance << 5]))
    }
}

/// Counts the edge from the previous PC to this one in a table of `(to, from, count)`, at 32 bytes
/// each. `x8` and `x10` to `x14` are free between two instructions, and `x21` is the PC.
pub fn counting_stub(address: usize, data: &CountingData) -> Option<Vec<u8>> {
    let mut code = Code(address, Vec::new());
    code.relative(0x1000_000c, data.previous)?; // adr x12, previous
    code.add(&[0xf940_018d, 0xf900_0195]); // ldr x13, [x12]; str x21, [x12]
    // Consecutive instructions get neighbouring entries, and jumps are scattered.
    code.add(&[0x4b0d_02ae, 0x528f_362a, 0x72a3_c6ea]); // sub w14, w21, w13; mov w10, an odd number
    code.add(&[0x1b0a_55ce]); // madd w14, w14, w10, w21
    code.add(&[0xd342_01ce | (data.entries.ilog2() + 1) << 10]); // ubfx x14, x14, #2, #bits
    code.relative(0x5800_000a, data.entries_address)?; // ldr x10, entries
    code.add(&[0x8b0e_154e, 0xa940_2dca]); // add x14, x10, x14, lsl #5; ldp x10, x11, [x14]
    code.add(&[0xeb15_015f, 0xfa4d_0160]); // cmp x10, x21; ccmp x11, x13, #0, eq
    code.add(&[0x5400_0060]); // b.eq hit
    code.relative(0x5800_0008, data.on_miss)?.add(&[0xd63f_0100]); // ldr x8, on_miss; blr x8
    // A signal handler may take the count at any moment.
    code.add(&[0x9100_41ce, 0xc85f_7dca]); // hit: add x14, x14, #16; again: ldxr x10, [x14]
    code.add(&[0x9100_054a, 0xc80b_7dca]); // add x10, x10, #1; stxr w11, x10, [x14]
    code.add(&[0x35ff_ffab]); // cbnz w11, again
    code.relative(0x5800_0008, data.original)?.add(&[0xd61f_0100]); // ldr x8, original; br x8
    Some(code.1)
}

/// The body of what a counting stub calls on a miss. It calls `$claim(entry, from, to, dispatch,
/// base)`, and keeps every register that the interpreter or the stub needs.
macro_rules! counting_miss {
    ($claim:path) => {
        std::arch::naked_asm!(
            "bti c",
            "stp x29, x30, [sp, #-96]!; mov x29, sp",
            "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x9, [sp, #48]",
            "stp x14, x15, [sp, #64]; stp x16, x17, [sp, #80]",
            "mov x0, x14; mov x1, x13; mov x2, x21; mov x3, x22; mov x4, x19",
            "bl {claim}",
            "ldp x14, x15, [sp, #64]; ldp x16, x17, [sp, #80]",
            "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x9, [sp, #48]",
            "ldp x29, x30, [sp], #96",
            "ret",
            claim = sym $claim,
        )
    };
}

pub const THUNK_BYTES: usize = 48;

/// Adds one to `count`, and jumps to the address in `target`. Only the link register is free.
pub fn exit_thunk(address: usize, count: usize, target: usize) -> Option<Vec<u8>> {
    let mut code = Code(address, Vec::new());
    code.add(&[0xa9bf_07e0]).relative(0x1000_001e, count)?; // stp x0, x1, [sp, #-16]!; adr lr, count
    code.add(&[0xc85f_7fc0, 0x9100_0400]); // again: ldxr x0, [lr]; add x0, x0, #1
    code.add(&[0xc801_7fc0, 0x35ff_ffa1]); // stxr w1, x0, [lr]; cbnz w1, again
    code.add(&[0xa8c1_07e0]); // ldp x0, x1, [sp], #16
    code.relative(0x5800_001e, target)?.add(&[0xd61f_03c0]); // ldr lr, target; br lr
    Some(code.1)
}

/// Sends the jumps to one place to another. A conditional one that does not reach so far goes by
/// way of its exit stub, which comes last. `None`, and no change, if the VM has not linked that stub:
/// it keeps one that the collector's check also leaves through.
///
/// # Safety
/// `code` is a trace with its exit stubs. It is writable, and no thread runs it.
pub unsafe fn retarget(code: Range<usize>, from: usize, to: usize) -> Option<()> {
    // SAFETY: by this function's contract.
    let words = unsafe { std::slice::from_raw_parts_mut(code.start as *mut u32, code.len() / 4) };
    let (place, from, to) =
        (|index: usize| (code.start + 4 * index) as u64, from as u64, to as u64);
    let is_stub = |word: &u32| matches!(Branch::of(*word), Some(Branch::Call | Branch::Jump));
    let stubs = words.iter().rposition(|word| !is_stub(word))? + 1..words.len();
    let leads_there = |index: &usize| Branch::Jump.target(words[*index], place(*index)) == from;
    let stub = place(stubs.into_iter().find(leads_there)?);
    let changed = |(index, word): (usize, &u32)| {
        let Some(branch) = Branch::of(*word) else { return Some(*word) };
        let aimed = |target| branch.with_target(*word, place(index), target);
        match branch.target(*word, place(index)) {
            old if old == from && branch == Branch::Jump => aimed(to),
            old if old == from => aimed(to).or_else(|| aimed(stub)),
            old if old == stub => aimed(to).or(Some(*word)),
            _ => Some(*word),
        }
    };
    words.iter().enumerate().try_for_each(|it| changed(it).map(drop))?;
    for (index, word) in words.iter_mut().enumerate() {
        *word = changed((index, word))?;
    }
    Some(())
}

/// The offset of the interpreter's one call of `lj_dispatch_ins`.
pub fn find_dispatch_instruction(interpreter: &[u8]) -> Option<usize> {
    // `mov x1, x21`, then `ldr x19, [x23, #32]; ldur w16, [x21, #-4]`, which reload the instruction.
    find_call(interpreter, [0xaa15_03e1, 0xf940_12f3, 0xb85f_c2b0])
}

/// The offset of the interpreter's one call of `lj_dispatch_call`.
pub fn find_dispatch_call(interpreter: &[u8]) -> Option<usize> {
    // `stp x19, x9, [x23, #32]`, then the same `ldp`, and `str xzr, [sp, #8]`, which clears the saved PC.
    find_call(interpreter, [0xa902_26f3, 0xa942_26f3, 0xf900_07ff])
}

/// By the instruction before it, and the two after it.
fn find_call(interpreter: &[u8], around: [u32; 3]) -> Option<usize> {
    let position = interpreter.as_chunks().0.windows(4).position(|words| {
        let [before, call, after, last] = [0, 1, 2, 3].map(|at| u32::from_le_bytes(words[at]));
        Branch::of(call) == Some(Branch::Call) && [before, after, last] == around
    });
    Some(4 * (position? + 1))
}

/// The offsets of the interpreter's calls whose first argument is the compiler's state.
pub fn find_compiler_calls(interpreter: &[u8], state_offset: usize) -> Vec<usize> {
    /// `add x0, x22, #0`
    const ADD_TO_GLOBAL: u32 = 0x9100_02c0;
    let words = || interpreter.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    let argument = ADD_TO_GLOBAL | (state_offset as u32) << 10;
    let next_call = |start: usize| {
        let mut branches = words().enumerate().skip(start);
        let (at, word) = branches.find(|(_, word)| Branch::of(*word).is_some())?;
        (Branch::of(word) == Some(Branch::Call)).then_some(4 * at)
    };
    let starts = words().enumerate().filter(|(_, word)| *word == argument);
    starts.filter_map(|(start, _)| next_call(start)).collect()
}
