//! Works out a build's offsets from one of its states and from its interpreter's machine code.
//! Each is checked against something else, and nothing is guessed.

use vmscope_luajit_vm::arch::{c_frame_bytes, read_interpreter};
use vmscope_luajit_vm::raw::{PARAMETERS, opcode};
use vmscope_luajit_vm::structures::*;
use vmscope_modules::Space;
use vmscope_target::memory::{Memory, Source};
use vmscope_target::unwind::Rules;

use crate::search::Found;

/// More than the `global_State` takes, and than all up to the dispatch table does.
const GLOBAL_BYTES: usize = 1024;
const GROUP_BYTES: usize = 8192;
const MOST_INTERPRETER_BYTES: u32 = 1 << 20;
const DEFAULT_PARAMETERS: [u32; PARAMETERS.len()] =
    [1000, 4000, 500, 100, 500, 0, 56, 10, 4, 4, 15, 3, 2, 64, 512];

pub enum Refusal {
    /// Or it is what a closed state has left behind.
    NotReady,
    Unknown(&'static str),
}

pub struct Inferred {
    pub shape: Shape,
    pub layout: Layout,
    pub registry: usize,
}

pub fn infer(source: &dyn Source, space: &Space, found: Found) -> Result<Inferred, Refusal> {
    let (global, is_gc64) = (found.global, found.is_gc64);
    let mut memory = Heap { bytes: Memory::of(source), shape: Shape { is_gc64, ..Shape::AGENTS } };
    let is_code = |address: &usize| space.module_at(*address).is_some();
    let is_table = |at: &usize| {
        memory.read::<[usize; 32]>(global + at).is_some_and(|it| it.iter().all(is_code))
    };
    let dispatch = (0..GROUP_BYTES).step_by(8).find(is_table).ok_or(Refusal::NotReady)?;
    let (registry, shape) = [true, false]
        .into_iter()
        .find_map(|has_string_ids| {
            let shape = Shape { has_string_ids, ..memory.shape };
            Some((registry(Heap { shape, ..memory }, global)?.address, shape))
        })
        .ok_or(Refusal::NotReady)?;
    memory.shape = shape;

    let unknown = |what| move || Refusal::Unknown(what);
    let rule = memory.read(global + dispatch).and_then(|first| space.rule(first));
    let rule = rule
        .filter(|it| it.function_bytes < MOST_INTERPRETER_BYTES)
        .ok_or_else(unknown("its interpreter has no unwind table"))?;
    let mut code = vec![0; rule.function_bytes as usize];
    memory.copy(rule.function, &mut code).ok_or(Refusal::NotReady)?;
    let distances = read_interpreter(&code, dispatch);
    let offset =
        |distance: isize| dispatch.checked_add_signed(distance).filter(|it| *it < dispatch);
    let vm_state = distances.vm_state.and_then(offset);
    let vm_state =
        vm_state.ok_or_else(unknown("it is a fork that numbers the VM's states in another way"))?;
    let (hook_mask, main_thread) = after_empty_string(memory, found)
        .ok_or_else(unknown("its global state has an unknown layout"))?;
    let (funcf, current_thread) =
        current_thread(memory, global).ok_or_else(unknown("it is not LuaJIT 2.1"))?;
    let table = Table { address: registry, memory };
    let has_buffers = ["_PRELOAD", "_LOADED"]
        .iter()
        .any(|it| table.table(it).and_then(|it| it.field("string.buffer")).is_some());
    let [vm_state, hook_mask, main_thread] = [vm_state, hook_mask, main_thread].map(|it| it as u16);
    memory.shape = Shape {
        is_modern: shape.has_string_ids && has_buffers,
        vm_state,
        hook_mask,
        main_thread,
        ..shape
    };

    let mut layout = Layout {
        current_thread,
        interpreter: rule.function..rule.function + code.len(),
        c_frame_bytes: c_frame_bytes(rule)
            .ok_or_else(unknown("its interpreter has an unknown frame"))?,
        funcf,
        dispatch: Some(Dispatch { dynamic: dispatch, fixed: 0 }),
        ..Layout::default()
    };
    layout.jit = distances
        .jit
        .and_then(|it| jit(memory, global, [offset(it[0])?, offset(it[1])?, offset(it[2])?]));
    let view = Global { address: global, memory };
    let is_sound = || {
        let (main, current) = (view.main_thread()?, memory.reference(global + current_thread)?);
        Some(
            main.bases()?.contains(&main.base()?)
                && (current == 0 || object_type(memory, current).is_some()),
        )
    };
    (is_sound() == Some(true))
        .then_some(Inferred { shape: memory.shape, layout, registry })
        .ok_or(Refusal::NotReady)
}

/// `registrytv`, once the libraries have been opened.
fn registry(memory: Heap<'_>, global: usize) -> Option<Table<'_>> {
    (global..global + GLOBAL_BYTES).step_by(8).find_map(|slot| {
        let address = Value::at(memory, slot)?.object(object::TABLE)?;
        let table = Table { address, memory };
        let modules =
            (object_type(memory, address)? == object::TABLE).then(|| table.loaded_modules())??;
        modules.table("_G").and(Some(table))
    })
}

/// The offsets of `hookmask` and `mainthref`, which come after `strempty`.
fn after_empty_string(
    memory: Heap<'_>,
    Found { thread, global, .. }: Found,
) -> Option<(usize, usize)> {
    let offsets = |from: usize| (from..GLOBAL_BYTES).step_by(memory.shape.reference_bytes());
    // All is zero but `marked` and `gct`. With less, the collector's lists pass for it now and then.
    let is_empty_string = |at: &usize| {
        let (width, header) = (memory.shape.reference_bytes(), memory.shape.text_header_bytes());
        let is_zero = |offset| memory.read(global + at + offset) == Some(0u8);
        Text::at(memory, global + at).is_some() && (0..width).chain(width + 2..=header).all(is_zero)
    };
    let end = offsets(0).find(is_empty_string)? + memory.shape.text_header_bytes();
    Some((end + 1, offsets(end).find(|at| memory.reference(global + at) == Some(thread))?))
}

/// The first function header's opcode, and the offset of `cur_L`, which follows `bc_cfunc_int` and
/// `bc_cfunc_ext`. Those are the header of a C function.
fn current_thread(memory: Heap<'_>, global: usize) -> Option<(u8, usize)> {
    const LUA_HEADERS: u8 = 6;
    (0..GLOBAL_BYTES).step_by(4).find_map(|at| {
        let [[funcc, 20, 0, 0], [external, 20, 0, 0]] = memory.read::<[[u8; 4]; 2]>(global + at)?
        else {
            return None;
        };
        let funcf = funcc
            .checked_sub(LUA_HEADERS)
            .filter(|it| *it > opcode::JMP && external.wrapping_sub(funcc) < 2)?;
        Some((funcf, (at + 8).next_multiple_of(memory.shape.reference_bytes())))
    })
}

fn jit(
    memory: Heap<'_>,
    global: usize,
    [current_trace, thread, traces]: [usize; 3],
) -> Option<JitLayout> {
    /// From `J.L` to `J.flags`, and from that to `J.state`.
    const DISTANCES: [usize; 2] = [40, 68];
    const FEWEST_DEFAULTS: usize = 5;
    let defaults = |at: &usize| {
        let found = memory.read::<[u32; PARAMETERS.len()]>(global + at).unwrap_or_default();
        found
            .iter()
            .zip(DEFAULT_PARAMETERS)
            .filter(|(found, default)| **found == *default && *default != 0)
            .count()
    };
    // `J.chain` and `J.slot` lie between, and their sizes vary a little.
    let parameters = (traces + 1200..traces + 1320).step_by(4).max_by_key(defaults)?;
    let flags = thread + DISTANCES[0];
    let layout = JitLayout {
        current_trace,
        flags,
        state: flags + DISTANCES[1],
        traces,
        parameters,
        ..JitLayout::default()
    };
    let state: u32 = memory.read(global + layout.state)?;
    (defaults(&parameters) >= FEWEST_DEFAULTS && state < 2 * JIT_ACTIVE).then_some(layout)
}

#[test]
fn a_list_of_the_collector_is_not_taken_for_the_empty_string() {
    let mut memory = vmscope_target::memory::Fixture { start: 0x4000_0000, bytes: Vec::new() };
    let (thread, global) = (memory.allocate(96), memory.allocate(2 * GLOBAL_BYTES));
    // `gray` and `weak` are empty, and `grayagain` has a string's type in its second byte.
    memory.write(global + 64, 0x7f12_3456_0420usize);
    memory.write(global + 120 + 9, object::STRING);
    memory.write(global + 192, thread);
    let found = Found { thread, global, is_gc64: true };
    assert_eq!(after_empty_string(Heap::of(&memory), found), Some((145, 192)));
}
