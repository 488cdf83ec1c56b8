//! Pauses a process, and copies all memory that an allocator may have handed out.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use vmscope_collect::RuntimeError;
use vmscope_luajit_vm::structures::{Global, Heap};
use vmscope_modules::{Space, mappings};
use vmscope_target::arch::Registers;
use vmscope_target::memory::{Image, Memory, Process};
use vmscope_tracer::{Pause, Status, while_paused};

use super::room;
use super::states::LuaState;
use crate::problem;

/// How long a thread may go on, step by step, to get out of one of the VM's routines.
const TIME_TO_SETTLE: Duration = Duration::from_millis(300);
const SETTLING_STEP: Duration = Duration::from_micros(200);
/// For the paths, and for what the process allocates until the pause.
const SPARE_BYTES: usize = 32 << 20;

pub struct Copied {
    pub image: Image,
    pub registers: Vec<Registers>,
    pub resident_bytes: u64,
    pub pause: Duration,
}

pub fn copy(pid: u32, states: &[LuaState], space: &Space) -> Result<Copied, RuntimeError> {
    let no_access = |cause| problem::of_access(pid, &cause);
    let bytes: usize = used_pages(pid, &|| {}).map_err(no_access)?.iter().map(Range::len).sum();
    // The objects that wait to be followed take up to half as much again.
    let needed = bytes + bytes / 2 + SPARE_BYTES;
    if let Some(free) = room::free_bytes().filter(|free| *free < needed) {
        return Err(room::too_little(pid, needed, Some(free)));
    }
    let no_room = |_| room::too_little(pid, needed, None);
    let mut image = Image::default();
    image.reserve(bytes + bytes / 64).map_err(no_room)?;

    let work = |pause: &mut Pause| {
        settle(pid, states, space, pause);
        let ranges = used_pages(pid, &|| pause.keep_alive()).map_err(no_access)?;
        image.copy(Process(pid as i32), &ranges, &|| pause.keep_alive()).map_err(no_room)?;
        // A process that has been killed meanwhile has none.
        let resident = Status::of(pid).map_err(no_access)?.number("VmRSS");
        let resident = resident.ok_or_else(|| no_access(io::ErrorKind::NotFound.into()))?;
        Ok((pause.registers().into_iter().map(|(_, it)| it).collect(), u64::from(resident) << 10))
    };
    let (outcome, pause) = while_paused(pid, work).map_err(no_access)?;
    let (registers, resident_bytes) = outcome?;
    Ok(Copied { image, registers, resident_bytes, pause })
}

/// In a routine of the VM or in its allocator, a table may be half moved, and its contents would
/// look like garbage.
fn settle(pid: u32, states: &[LuaState], space: &Space, pause: &mut Pause) {
    let (process, started) = (Process(pid as i32), Instant::now());
    let is_in_routine = |registers: &Registers, LuaState { global, build }: &LuaState| {
        const MOST_STACK_BYTES: usize = 64 << 10;
        let (memory, interpreter) =
            (Heap { bytes: Memory::of(&process), shape: build.shape }, &build.layout.interpreter);
        let is_vms_code = space.mapping_at(interpreter.start)?.range.contains(&registers.pc);
        (is_vms_code && !interpreter.contains(&registers.pc)).then_some(())?;
        let thread = Global { address: *global, memory }.current_thread(&build.layout)?;
        (thread.c_frame()?.0.address.wrapping_sub(registers.sp()) < MOST_STACK_BYTES).then_some(())
    };
    let mut unsettled = pause.registers();
    while !unsettled.is_empty() && started.elapsed() < TIME_TO_SETTLE {
        unsettled.retain(|(thread, registers)| {
            (pause.is_allocating(*thread)
                || states.iter().any(|state| is_in_routine(registers, state).is_some()))
                && pause.let_run(*thread, SETTLING_STEP)
        });
        let has_run = |id: &_| unsettled.iter().any(|(thread, _)| thread == id);
        unsettled = pause.registers().into_iter().filter(|(thread, _)| has_run(thread)).collect();
    }
}

/// Without the pages that have only been reserved, if the kernel tells which those are.
fn used_pages(pid: u32, on_progress: &dyn Fn()) -> io::Result<Vec<Range<usize>>> {
    const PAGES_AT_ONCE: usize = 1 << 16;
    const PRESENT_OR_SWAPPED: u8 = 0xc0;
    let (page_bytes, map) =
        (vmscope_target::perf::page_bytes(), File::open(format!("/proc/{pid}/pagemap")));
    let (mut used, mut entries) = (Vec::<Range<usize>>::new(), vec![0; 8 * PAGES_AT_ONCE]);
    for mapping in mappings(pid)?.into_iter().filter(|mapping| mapping.is_heap()) {
        for start in mapping.range.clone().step_by(PAGES_AT_ONCE * page_bytes) {
            let entries =
                &mut entries[..8 * PAGES_AT_ONCE.min((mapping.range.end - start) / page_bytes)];
            if !map
                .as_ref()
                .is_ok_and(|it| it.read_exact_at(entries, (start / page_bytes * 8) as u64).is_ok())
            {
                entries.fill(PRESENT_OR_SWAPPED);
            }
            for (entry, page) in entries.chunks(8).zip((start..).step_by(page_bytes)) {
                match used.last_mut() {
                    _ if entry[7] & PRESENT_OR_SWAPPED == 0 => {}
                    Some(last) if last.end == page => last.end += page_bytes,
                    _ => used.push(page..page + page_bytes),
                }
            }
            on_progress();
        }
    }
    Ok(used)
}
