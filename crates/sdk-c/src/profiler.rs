use std::ffi::c_char;

use vmscope_sdk::{self as sdk, Level, bindings};

use crate::status::{Outcome, Status, guarded, items, misuse, required, text};

/// Nothing is recorded, and a recorder's functions check only for null.
pub const VMSCOPE_LEVEL_NONE: u32 = 0;
/// Exact counts of instructions, branches, loops, calls, memory accesses and costs.
pub const VMSCOPE_LEVEL_COUNTS: u32 = 1;
/// Those, and the times of a random few executions.
pub const VMSCOPE_LEVEL_TIMING: u32 = 2;
/// Those, and the time of every execution.
pub const VMSCOPE_LEVEL_FULL: u32 = 3;

const LEVELS: [(u32, Level); 4] = [
    (VMSCOPE_LEVEL_NONE, Level::None),
    (VMSCOPE_LEVEL_COUNTS, Level::Counts),
    (VMSCOPE_LEVEL_TIMING, Level::Timing),
    (VMSCOPE_LEVEL_FULL, Level::Full),
];

/// Holds a VM's definitions, and adds up what its recorders measure.
pub struct Profiler(pub(crate) sdk::Profiler);

/// A kind of instruction. Every field but the name may be zero.
#[repr(C)]
pub struct Opcode {
    pub name: *const c_char,
    /// It is a conditional jump.
    pub is_branch: bool,
    /// How far the pc moves on after it, where a function has no listing. Zero means 1.
    pub size: u32,
    /// How often each execution reads memory.
    pub reads: u32,
    pub writes: u32,
}

/// A row of a function's listing.
#[repr(C)]
pub struct Instruction {
    pub pc: u32,
    pub opcode: u32,
    /// Optional.
    pub operands: *const c_char,
    /// From 1, or zero if it is not known.
    pub line: u32,
    pub has_target: bool,
    /// The pc that it may jump to.
    pub target: u32,
}

/// The pcs of a loop's first instruction, of the first of its body, and of its last.
#[repr(C)]
pub struct Loop {
    pub start: u32,
    pub body: u32,
    pub end: u32,
}

/// A unit of code that is entered and left. Every field but the name may be zero.
#[repr(C)]
pub struct Function {
    pub name: *const c_char,
    pub file: *const c_char,
    pub line: u32,
    /// It is part of the VM and has no instructions.
    pub is_builtin: bool,
    /// All of its instructions, or none.
    pub listing: *const Instruction,
    pub listing_length: usize,
    /// Loops that are not declared here are inferred from the jumps.
    pub loops: *const Loop,
    pub loop_count: usize,
}

/// The level that `vmscope record` or `VMSCOPE_LEVEL` asks for, and else `VMSCOPE_LEVEL_NONE`.
#[unsafe(no_mangle)]
pub extern "C" fn vmscope_level_from_env() -> u32 {
    let asked = Level::from_env();
    LEVELS.iter().find(|(_, level)| *level == asked).map_or(VMSCOPE_LEVEL_NONE, |known| known.0)
}

/// A profiler for the VM of this name. `version` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmscope_profiler_new(
    vm: *const c_char,
    version: *const c_char,
    level: u32,
) -> Option<Box<Profiler>> {
    let mut made = None;
    guarded(|| {
        // SAFETY: the header's contract.
        let (vm, version) = unsafe { (required(text(vm), "vm")?, text(version)) };
        let known = LEVELS.iter().find(|(number, _)| *number == level);
        let (_, level) = known.ok_or_else(|| misuse(format!("{level} is not a level")))?;
        made =
            Some(Box::new(Profiler(sdk::Profiler::new(&vm, &version.unwrap_or_default(), *level))));
        Ok(())
    });
    made
}

/// Its recorders stay usable. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn vmscope_profiler_free(profiler: Option<Box<Profiler>>) {
    guarded(|| {
        drop(profiler);
        Ok(())
    });
}

pub(crate) fn with(
    profiler: Option<&Profiler>,
    work: impl FnOnce(&sdk::Profiler) -> Outcome,
) -> Status {
    guarded(|| work(&required(profiler, "profiler")?.0))
}

/// Describes the opcode that the VM knows by this number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmscope_define_opcode(
    profiler: Option<&Profiler>,
    number: u32,
    opcode: Option<&Opcode>,
) -> Status {
    with(profiler, |profiler| {
        let Opcode { name, is_branch, size, reads, writes } = *required(opcode, "opcode")?;
        // SAFETY: the header's contract.
        let name = required(unsafe { text(name) }, "the opcode's name")?;
        let opcode = sdk::Opcode::new(name).size(size.max(1)).reads(reads).writes(writes);
        Ok(profiler.define_opcode(number, if is_branch { opcode.branch() } else { opcode })?)
    })
}

/// Adds a function, and stores its id. The opcodes of its listing come first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmscope_define_function(
    profiler: Option<&Profiler>,
    function: Option<&Function>,
    id: *mut u32,
) -> Status {
    with(profiler, |profiler| {
        required((!id.is_null()).then_some(()), "id")?;
        // SAFETY: the header's contract.
        let function = unsafe { described(required(function, "function")?) }?;
        let number = bindings::function_number(profiler.define_function(function)?);
        // SAFETY: it is not null, and by the header's contract can be written.
        unsafe { id.write(number) };
        Ok(())
    })
}

unsafe fn described(given: &Function) -> Outcome<sdk::Function> {
    // SAFETY: the header's contract covers the pointers in its structures.
    let (name, file, listing, loops) = unsafe {
        (
            required(text(given.name), "the function's name")?,
            text(given.file),
            required(items(given.listing, given.listing_length), "listing")?,
            required(items(given.loops, given.loop_count), "loops")?,
        )
    };
    let listing = listing.iter().map(|row| {
        // SAFETY: as above.
        let operands = unsafe { text(row.operands) }.unwrap_or_default();
        let listed = sdk::Instruction::new(row.pc, row.opcode).operands(operands).line(row.line);
        if row.has_target { listed.target(row.target) } else { listed }
    });
    let function = sdk::Function::new(name).line(given.line).listing(listing);
    let function = file.into_iter().fold(function, sdk::Function::file);
    let function = loops.iter().fold(function, |all, it| all.known_loop(it.start, it.body, it.end));
    Ok(if given.is_builtin { function.builtin() } else { function })
}

/// Gives the text of a function's file, so that reports can show it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmscope_define_source(
    profiler: Option<&Profiler>,
    file: *const c_char,
    source: *const c_char,
) -> Status {
    // SAFETY: the header's contract.
    let (file, source) = unsafe { (text(file), text(source)) };
    with(profiler, |profiler| {
        profiler.define_source(&required(file, "file")?, &required(source, "source")?);
        Ok(())
    })
}

/// Adds a cost of the VM's own, such as gas, and stores its id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmscope_define_cost(
    profiler: Option<&Profiler>,
    name: *const c_char,
    unit: *const c_char,
    id: *mut u32,
) -> Status {
    // SAFETY: the header's contract.
    let (name, unit) = unsafe { (text(name), text(unit)) };
    with(profiler, |profiler| {
        required((!id.is_null()).then_some(()), "id")?;
        let cost = profiler.define_cost(&required(name, "name")?, &required(unit, "unit")?)?;
        // SAFETY: it is not null, and by the header's contract can be written.
        unsafe { id.write(bindings::cost_number(cost)) };
        Ok(())
    })
}

/// Puts a warning at the top of reports. `code` is a stable word in kebab-case.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmscope_warn(
    profiler: Option<&Profiler>,
    code: *const c_char,
    message: *const c_char,
) -> Status {
    // SAFETY: the header's contract.
    let (code, message) = unsafe { (text(code), text(message)) };
    with(profiler, |profiler| {
        profiler.warn(&required(code, "code")?, &required(message, "message")?);
        Ok(())
    })
}

/// Writes a recording of all that recorders have handed over, by being flushed or freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmscope_save(profiler: Option<&Profiler>, path: *const c_char) -> Status {
    with(profiler, |profiler| {
        // SAFETY: the header's contract.
        match required(unsafe { text(path) }, "path")? {
            std::borrow::Cow::Borrowed(path) => Ok(profiler.save(path)?),
            std::borrow::Cow::Owned(path) => Err(misuse(format!("the path {path} is not UTF-8"))),
        }
    })
}
