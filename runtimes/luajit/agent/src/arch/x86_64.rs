use std::ops::Range;

use vmscope_agent::arch::displacement;
use vmscope_luajit_vm::arch::{running_trace, trace_return_slot};
use vmscope_luajit_vm::structures::Global;
use vmscope_target::arch::Registers;

use super::{CountingData, ENTRY_INDEX_BITS, ENTRY_MULTIPLIER, ENTRY_ROTATION};
use crate::agent::Agent;

/// A state's index in the table of last entries, and the word for the calling thread's entry.
pub fn last_entry(global: usize) -> (usize, usize) {
    let thread: usize;
    // SAFETY: the first word of a thread's control block holds its own address.
    unsafe { std::arch::asm!("mov {}, fs:[0]", out(reg) thread, options(nostack, readonly)) };
    let index = (global as u32).wrapping_mul(ENTRY_MULTIPLIER) >> (32 - ENTRY_INDEX_BITS);
    (index as usize, global.rotate_left(ENTRY_ROTATION) ^ thread)
}

/// The body of a stub that calls `$on_entry` unless [`last_entry`] is in the table `$last`, and
/// goes on at `$originals[$number]`. It keeps four arguments, of which the first is a Lua thread.
macro_rules! entry_stub {
    ($last:path, $on_entry:path, $originals:path, $number:expr) => {
        std::arch::naked_asm!(
        "mov rax, [rdi + {global}]",
        "imul r10d, eax, {multiplier}; shr r10d, 32 - {bits}",
        "rol rax, {rotation}; xor rax, fs:[0]",
        "lea r11, [rip + {last}]",
        "cmp rax, [r11 + 8 * r10]; je 2f",
        "push rdi; push rsi; push rdx; push rcx; push rcx",
        "call {on_entry}",
        "pop rcx; pop rcx; pop rdx; pop rsi; pop rdi",
        "2: jmp [rip + {originals} + 8 * {number}]",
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

pub const ALLOCATOR_STUB_BYTES: usize = 11;

/// A row of so many allocators, each of which jumps to `$allocate` with its number as a fifth argument.
macro_rules! allocator_stubs {
    ($allocate:path, $count:expr) => {
        std::arch::naked_asm!(
            ".set .Lnumber, 0; .rept {count}",
            // mov r8d, number; jmp allocate
            ".byte 0x41, 0xb8; .long .Lnumber; .byte 0xe9; .long {allocate} - . - 4",
            ".set .Lnumber, .Lnumber + 1; .endr",
            count = const $count,
            allocate = sym $allocate,
        )
    };
}

/// A trace's return address has a fixed place here, so nothing is unwound.
pub fn allocator_registers(_: &Agent, _: usize) -> Option<Registers> {
    None
}

/// In the allocator: tells a trace's calls apart. `stack` reaches from the stack pointer to the
/// trace's C frame.
pub fn calling_place(agent: &Agent, global: Global<'_>, stack: Range<usize>) -> Option<[u64; 2]> {
    let trace = running_trace(global, agent.layout().jit.as_ref()?, 0)?;
    let slot = trace_return_slot(stack.end, trace.stack_adjustment()?);
    stack.contains(&slot).then_some(())?;
    Some([trace.number()?.into(), global.memory.read(slot)?])
}

/// Counts the edge from the previous PC to this one in a table of `(to, from, count)`, at 32 bytes
/// each. `r10` and `r11` are free between two instructions, and `rbx` is the PC.
pub fn counting_stub(address: usize, data: &CountingData) -> Option<Vec<u8>> {
    let mut code = Vec::new();
    let relative = |code: &mut Vec<u8>, instruction: &[u8], target: usize| {
        code.extend(instruction);
        code.extend(displacement(address + code.len() + 4, target)?);
        Some(())
    };
    relative(&mut code, &[0x4c, 0x8b, 0x15], data.previous)?; // mov r10, [previous]
    relative(&mut code, &[0x48, 0x89, 0x1d], data.previous)?; // mov [previous], rbx
    // Consecutive instructions get neighbouring entries, and jumps are scattered.
    code.extend([0x41, 0x89, 0xdb, 0x45, 0x29, 0xd3]); // mov r11d, ebx; sub r11d, r10d
    code.extend([0x45, 0x69, 0xdb, 0xb1, 0x79, 0x37, 0x1e]); // imul r11d, r11d, an odd number
    code.extend([0x41, 0x01, 0xdb, 0x41, 0x81, 0xe3]); // add r11d, ebx; and r11d, ...
    code.extend((4 * (data.entries as u32 - 1)).to_le_bytes());
    code.extend([0x49, 0xc1, 0xe3, 0x03]); // shl r11, 3
    relative(&mut code, &[0x4c, 0x03, 0x1d], data.entries_address)?; // add r11, [entries]
    code.extend([0x49, 0x39, 0x1b, 0x75, 16]); // cmp [r11], rbx; jne miss
    code.extend([0x4d, 0x39, 0x53, 0x08, 0x75, 10]); // cmp [r11 + 8], r10; jne miss
    code.extend([0x49, 0xff, 0x43, 0x10]); // hit: inc qword [r11 + 16]
    relative(&mut code, &[0xff, 0x25], data.original)?; // jmp [original]
    relative(&mut code, &[0xff, 0x15], data.on_miss)?; // miss: call [on_miss]
    code.extend([0xeb, -18i8 as u8]); // jmp hit
    Some(code)
}

/// The body of what a counting stub calls on a miss. It calls `$claim(entry, from, to, dispatch,
/// base)`, and keeps every register that the interpreter or the stub needs.
macro_rules! counting_miss {
    ($claim:path) => {
    std::arch::naked_asm!(
        "push rax; push rcx; push rdx; push rsi; push rdi; push r8; push r9; push r11; push rbp",
        "mov rbp, rsp; and rsp, -16",
        "mov r8, rdx; mov rdi, r11; mov rsi, r10; mov rdx, rbx; mov rcx, r14",
        "call {claim}",
        "mov rsp, rbp",
        "pop rbp; pop r11; pop r9; pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax",
        "ret",
        claim = sym $claim,
    )
    };
}

pub const THUNK_BYTES: usize = 16;

/// `inc qword [count]; jmp [target]`. No trace reads the flags that it is entered with.
pub fn exit_thunk(address: usize, count: usize, target: usize) -> Option<[u8; 13]> {
    let [a, b, c, d] = displacement(address + 7, count)?;
    let [e, f, g, h] = displacement(address + 13, target)?;
    Some([0x48, 0xff, 0x05, a, b, c, d, 0xff, 0x25, e, f, g, h])
}

/// Sends the jumps to one place to another.
///
/// # Safety
/// `code` is writable, and no thread runs it.
pub unsafe fn retarget(code: Range<usize>, from: usize, to: usize) -> Option<()> {
    const JUMP_BYTES: usize = 6;
    displacement(code.start, to).and(displacement(code.end, to))?;
    // SAFETY: by this function's contract.
    unsafe {
        for end in code.start + JUMP_BYTES..=code.end {
            let [first, second, distance @ ..] = *((end - JUMP_BYTES) as *const [u8; JUMP_BYTES]);
            if matches!((first, second), (0x0f, 0x80..=0x8f) | (_, 0xe9))
                && displacement(end, from) == Some(distance)
                && let Some(new) = displacement(end, to)
            {
                ((end - new.len()) as *mut [u8; 4]).write(new);
            }
        }
    }
    Some(())
}

/// The offset of the interpreter's one call of `lj_dispatch_ins`.
pub fn find_dispatch_instruction(interpreter: &[u8]) -> Option<usize> {
    // `mov rdx, [rbp + 32]; movzx ecx, byte [rbx - 3]`, which reload the base and an operand.
    find_dispatch(interpreter, &[0x48, 0x8b, 0x55, 0x20, 0x0f, 0xb6, 0x4b, 0xfd])
}

/// The offset of the interpreter's one call of `lj_dispatch_call`.
pub fn find_dispatch_call(interpreter: &[u8]) -> Option<usize> {
    // `mov qword [rsp + 24], 0`, which clears the saved PC.
    find_dispatch(interpreter, &[0x48, 0xc7, 0x44, 0x24, 0x18, 0, 0, 0, 0])
}

/// A call with the thread and the PC as its arguments.
fn find_dispatch(interpreter: &[u8], after_call: &[u8]) -> Option<usize> {
    /// `mov rsi, rbx; mov rdi, rbp; call`
    const ARGUMENTS_AND_CALL: [u8; 7] = [0x48, 0x89, 0xde, 0x48, 0x89, 0xef, 0xe8];
    let is_call =
        |bytes: &[u8]| bytes.starts_with(&ARGUMENTS_AND_CALL) && bytes.ends_with(after_call);
    let mut windows = interpreter.windows(ARGUMENTS_AND_CALL.len() + 4 + after_call.len());
    Some(windows.position(is_call)? + ARGUMENTS_AND_CALL.len() - 1)
}

/// The offsets of the interpreter's calls whose first argument is the compiler's state.
pub fn find_compiler_calls(interpreter: &[u8], _state_offset: usize) -> Vec<usize> {
    const CALL: u8 = 0xe8;
    let call = |start: usize| {
        // `lea rdi, [r14 + J]`
        let rest = interpreter[start..].strip_prefix(&[0x49, 0x8d, 0xbe])?.get(4..)?;
        let stores_bytes = match rest {
            // It saves the thread, and perhaps the PC.
            [0x49, 0x89, 0xae, _, _, _, _, CALL, ..] => 7,
            [0x49, 0x89, 0xae, _, _, _, _, 0x48, 0x89, 0x5c, 0x24, 0x18, CALL, ..] => 12,
            // It clears the trace's base.
            [0x49, 0xc7, 0x86, _, _, _, _, 0, 0, 0, 0, CALL, ..] => 11,
            _ => return None,
        };
        Some(interpreter.len() - rest.len() + stores_bytes)
    };
    (0..interpreter.len()).filter_map(call).collect()
}
