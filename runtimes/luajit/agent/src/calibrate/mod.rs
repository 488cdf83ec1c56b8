//! Finds what differs between builds, and checks what should not, in a scratch Lua state.

use std::cell::RefCell;
use std::ffi::{CStr, c_int};
use std::ops::Range;

use vmscope_agent::{detour, loader};
use vmscope_luajit_vm::arch;
use vmscope_luajit_vm::describe::Greeting;
use vmscope_luajit_vm::protocol::Callable;
use vmscope_luajit_vm::raw::{IR_BIAS, Snapshot, opcode};
use vmscope_luajit_vm::structures::*;
use vmscope_target::arch::without_signature;
use vmscope_target::memory::{Plain, ReadablePages};
use vmscope_target::unwind::{Rule, Rules};

use crate::api::{Api, Lua};
use crate::state::view;

/// More than the VM's global state and its JIT's take together.
const SEARCHED_BYTES: usize = 3600;
/// The upvalue of `check`.
const UPVALUE: f64 = 2.5;

#[derive(Clone, Default)]
pub struct Build {
    pub layout: Layout,
    pub greeting: Greeting,
    /// It has a JIT, but not one that we can read.
    pub jit_rejected: bool,
    /// It crashes if it reports an abort while no Lua function is on the stack.
    pub aborts_need_lua_frame: bool,
    /// The offset of `J.parent`, which `J.exitno` follows.
    pub taken_exit: Option<usize>,
}

#[derive(Default)]
struct Progress {
    build: Build,
    jit: JitLayout,
    words_with_jit_on: Vec<u32>,
    /// The layout checks that passed.
    passed: Vec<&'static str>,
}

thread_local! {
    static PROGRESS: RefCell<Progress> = RefCell::default();
}

/// The error names the check that failed.
pub fn calibrate(api: &Api) -> Result<Build, &'static str> {
    let script = include_str!("checks.lua");
    // SAFETY: the state is ours alone, and the script runs in a protected call.
    let results = unsafe {
        let lua = (api.new_state)();
        if lua.is_null() {
            return Err("a scratch state could not be made");
        }
        (api.open_libraries)(lua);
        let text = |index| CStr::from_ptr((api.to_text)(lua, index, std::ptr::null_mut()));
        let number = |index| (api.to_number)(lua, index);
        let loaded =
            (api.load_buffer)(lua, script.as_ptr().cast(), script.len(), c"=check".as_ptr());
        (api.push_number)(lua, UPVALUE);
        (api.push_closure)(lua, check, 1);
        // Where it may not, LuaJIT ends the process at its first trace.
        (api.push_number)(lua, u8::from(detour::may_make_code()).into());
        let ran = is_gc64(api, lua) && loaded == 0 && (api.protected_call)(lua, 2, 4, 0) == 0;
        let owned = |index| text(index).to_string_lossy().into_owned();
        let results = ran.then(|| (owned(-4), owned(-3), number(-2) as u8, number(-1) != 0.0));
        (api.close)(lua);
        results
    };
    let Progress { mut build, jit, passed, .. } = PROGRESS.take();
    let has_jit;
    (build.greeting.version, build.greeting.builtins, build.greeting.last_ir_opcode, has_jit) =
        results.ok_or("it is not a 64-bit (GC64) build of LuaJIT 2.1")?;
    for (check, problem) in [
        ("objects", "its functions, strings or tables have an unknown layout"),
        ("coroutine", "its stack frames have an unknown layout"),
    ] {
        passed.contains(&check).then_some(()).ok_or(problem)?;
    }
    build.layout.jit = ["attached", "record", "off", "trace"]
        .iter()
        .all(|check| passed.contains(check))
        .then_some(jit);
    build.aborts_need_lua_frame = build.layout.jit.is_some() && !passed.contains(&"abort");
    build.jit_rejected = has_jit && build.layout.jit.is_none();
    Ok(build)
}

/// # Safety
/// `lua` is a live main thread.
unsafe fn is_gc64(api: &Api, lua: Lua) -> bool {
    let pages = ReadablePages::default();
    let thread = Thread { address: lua as usize, memory: Heap::of(&pages) };
    // SAFETY: by this function's contract.
    let allocator = unsafe { (api.get_allocator)(lua, std::ptr::null_mut()) } as usize;
    thread.global().is_some_and(|address| {
        let global = Global { address, memory: thread.memory };
        global.allocator() == Some(allocator)
            && global.main_thread().is_some_and(|main| main.address == thread.address)
    })
}

unsafe extern "C-unwind" fn check(lua: Lua) -> c_int {
    let pages = ReadablePages::default();
    let checked = Thread { address: lua as usize, memory: Heap::of(&pages) };
    // The built-ins and helpers are hundreds, and each check of a page is a system call.
    let thread = match PROGRESS.with_borrow(|progress| progress.passed.contains(&"objects")) {
        // SAFETY: the VM runs this thread, whose stack has been proved to be as we read it.
        true => unsafe { view(lua) },
        false => checked,
    };
    let result = PROGRESS.with_borrow_mut(|progress| progress.check(thread, checked)).flatten();
    let Some((id, top)) = result.zip(thread.top()) else { return 0 };
    // SAFETY: a C function returns its topmost slot, which here holds its own argument.
    unsafe { ((top - SLOT_BYTES) as *mut f64).write(f64::from(id)) };
    1
}

fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}

/// The first offset from the global state, at or after `from`, whose value fits.
fn search<T: Plain>(global: Global<'_>, from: usize, fits: impl Fn(T) -> bool) -> Option<usize> {
    let fits_at = |offset: &usize| global.memory.read(global.address + offset).is_some_and(&fits);
    (from..SEARCHED_BYTES).step_by(align_of::<T>()).find(fits_at)
}

impl Progress {
    /// The inner value is what the script gets back. `checked` is the same thread.
    fn check(&mut self, thread: Thread<'_>, checked: Thread<'_>) -> Option<Option<u8>> {
        let memory = thread.memory;
        let mut buffer = [0; 16];
        let name =
            Text::at(memory, thread.argument(0)?.object(object::STRING)?)?.read(&mut buffer)?;
        if name == b"builtin" {
            let function = Function::at(memory, thread.argument(1)?.address())?;
            return Some(function.builtin_id().filter(|id| *id > 1));
        } else if name == b"helper" {
            self.build.greeting.helpers.push(thread.argument(1)?.number()? as u64);
            return None;
        }
        let (thread, memory) = (checked, checked.memory);
        let global = Global { address: thread.global()?, memory };
        let passed = match name {
            b"on" => {
                self.words_with_jit_on =
                    memory.read::<[u32; SEARCHED_BYTES / 4]>(global.address)?.into();
                return None;
            }
            b"objects" => self.objects(thread, global).and(Some("objects")),
            b"coroutine" => self.coroutine(thread, global).and(Some("coroutine")),
            b"attached" => {
                let holds =
                    global.event_mask()? == ALL_EVENTS && thread.argument(1)? == Value::FALSE;
                holds.then_some("attached")
            }
            b"record" if !self.passed.contains(&"record") => {
                self.record(thread, global).and(Some("record"))
            }
            b"disguise" => {
                let coroutine = global.thread_at(thread.argument(1)?.object(object::THREAD)?)?;
                let id = coroutine.dummy_builtin_id_address();
                require(memory.read(id) == Some(Function::C))?;
                // SAFETY: the scratch state's coroutine, which has not started.
                unsafe { (id as *mut u8).write(Function::LUA) };
                return None;
            }
            b"abort" => Function::at(memory, thread.argument(1)?.address()).and(Some("abort")),
            b"exit" if !self.passed.contains(&"exit") => {
                self.build.taken_exit = self.find_exit(thread, global);
                Some("exit")
            }
            b"off" => self.off(global).and(Some("off")),
            b"trace" => self.trace(thread, global).and(Some("trace")),
            _ => None,
        };
        self.passed.extend(passed);
        None
    }

    /// Called with `sample`, a table that holds it as `key`, and its first line.
    fn objects(&mut self, thread: Thread<'_>, global: Global<'_>) -> Option<()> {
        let memory = thread.memory;
        let is = |address, expected: &[u8]| {
            require(Text::at(memory, address)?.read(&mut [0; 16])? == expected)
        };
        let function = thread.argument(1)?.object(object::FUNCTION)?;
        let Callable::Lua(address) = Function::at(memory, function)?.callable()? else {
            return None;
        };
        let prototype = Prototype::at(memory, address as usize)?;
        require(f64::from(prototype.first_line()?) == thread.argument(3)?.number()?)?;
        require(
            (prototype.parameters()?, prototype.lines()?) == (2, 2) && !prototype.is_jit_off(),
        )?;
        require((prototype.object_count()?, prototype.number_count()?) == (1, 1))?;
        require(Value(memory.read(prototype.constants()?)?).number()? == 1.5)?;
        require(memory.read::<u8>(prototype.line_table()?)? == 1)?;
        require(memory.read::<[u8; 6]>(prototype.variables()?)? == *b"first\0")?;
        require(prototype.variables()? < prototype.address + prototype.bytes()? as usize)?;
        is(prototype.object(0)?, b"key")?;
        is(prototype.chunk_name()?, b"=check")?;
        const RET: u8 = 74;
        require(prototype.instruction(prototype.instructions()? - 1)?.opcode() == RET)?;
        self.build.layout.funcf = prototype.instruction(0)?.opcode();
        require(self.build.layout.funcf > opcode::JMP)?;

        let running = Value(memory.read(thread.base()? - FRAME_BYTES)?);
        let running = Function::at(memory, running.object(object::FUNCTION)?)?;
        require((running.upvalue_count()?, running.first_upvalue()?) == (1, UPVALUE.to_bits()))?;

        let table = Table { address: thread.argument(2)?.object(object::TABLE)?, memory };
        let (key, value) = table.fields(8).next()?;
        is(key.address, b"key")?;
        require(
            value == Value::of(object::FUNCTION, function) && global.vm_state()? == vm_state::C,
        )?;
        require(thread.bases()?.contains(&thread.base()?) && global.hook_mask()? == 0)
    }

    /// Called straight from a new coroutine, which the interpreter has resumed.
    fn coroutine(&mut self, thread: Thread<'_>, global: Global<'_>) -> Option<()> {
        let layout = &mut self.build.layout;
        layout.current_thread = search(global, 0, |word: usize| word == thread.address)?;
        require(global.trace_base(layout).is_none())?;
        let (frame, resumed) = thread.c_frame()?;
        require(
            resumed && frame.thread_address()? == thread.address && frame.previous().is_none(),
        )?;
        let (resumer, _) = global.main_thread()?.c_frame()?;
        layout.c_frame_bytes =
            resumer.address.checked_sub(frame.address).filter(|bytes| *bytes < 256)?;
        let rule = rule_at(without_signature(thread.memory.read(resumer.address - 8)?))?;
        layout.interpreter = rule.function..rule.function + rule.function_bytes as usize;
        layout.dispatch = find_dispatch(global, &layout.interpreter);
        require(arch::c_frame_bytes(rule)? == layout.c_frame_bytes)
    }

    /// Called while trace 1 is being recorded.
    fn record(&mut self, thread: Thread<'_>, global: Global<'_>) -> Option<()> {
        let (memory, jit) = (global.memory, &mut self.jit);
        jit.events_share_stack = thread.address == global.main_address()?;
        require(global.event_mask()? == 0)?;
        let after = self.build.layout.current_thread + 16;
        let first_trace = |traces: usize| {
            let trace = Trace { address: memory.read(traces.wrapping_add(8))?, memory };
            let offset = trace.address.checked_sub(global.address)?;
            (offset < SEARCHED_BYTES && trace.number()? == 1).then_some(offset)
        };
        jit.traces = search(global, after, |word| first_trace(word).is_some())?;
        jit.current_trace = first_trace(memory.read(global.address + jit.traces)?)?;
        // The state is followed by two parameters' worth of unrolling, which nothing has used yet.
        let unrolling = |[state, instunroll, loopunroll]: [u32; 3]| {
            (JIT_ACTIVE + 1..=JIT_ACTIVE + 2).contains(&state)
                && (instunroll, loopunroll) == (4, 15)
        };
        jit.state = search(global, jit.current_trace, unrolling)?;
        jit.parameters = search(global, jit.traces, |pair: [u32; 2]| pair == [1234, 4321])?;
        let parameters = global.parameters(jit)?;
        require(
            (parameters[6], parameters[14]) == (1, 789) && global.hook_mask()? & hook::EVENT != 0,
        )
    }

    /// Called with the numbers of the trace that has just been left, and of its exit.
    fn find_exit(&self, thread: Thread<'_>, global: Global<'_>) -> Option<usize> {
        const FARTHEST_BYTES: usize = 2048;
        let taken = [thread.argument(1)?.integer()?, thread.argument(2)?.integer()?];
        let start = self.jit.parameters + size_of_val(&global.parameters(&self.jit)?);
        let has_it = |offset: &usize| global.memory.read(global.address + offset) == Some(taken);
        let mut offsets = (start..start + FARTHEST_BYTES).step_by(4).filter(has_it);
        offsets.next().filter(|_| taken[1] != 0 && offsets.next().is_none())
    }

    fn off(&mut self, global: Global<'_>) -> Option<()> {
        let lost_its_low_bit = |offset: &usize| {
            let before = self.words_with_jit_on.get(offset / 4).filter(|word| *word & 1 == 1);
            before.is_some_and(|word| global.memory.read(global.address + offset) == Some(word - 1))
        };
        self.jit.flags =
            (self.jit.current_trace..self.jit.state).step_by(4).find(lost_its_low_bit)?;
        require(global.compiling_thread(&self.jit)? == global.main_address()?)?;
        require(!global.is_compiling(&self.jit))
    }

    /// Called with what `jit.util` says about trace 1.
    fn trace(&mut self, thread: Thread<'_>, global: Global<'_>) -> Option<()> {
        let (memory, bias) = (global.memory, u64::from(IR_BIAS));
        let trace = global.trace(&self.jit, 1)?;
        let last = trace.snapshots()?
            + Snapshot::BYTES * usize::from(trace.snapshot_count()?.checked_sub(1)?);
        let last = Snapshot::from_bytes(memory.read(last)?);
        let found = [
            trace.machine_address()? as u64,
            trace.machine_bytes()?.into(),
            trace.loop_offset()?.into(),
            u64::from(trace.next_reference()?).checked_sub(bias + 1)?,
            bias.checked_sub(trace.lowest_constant()?.into())?,
            trace.snapshot_count()?.into(),
            trace.link()?.into(),
            u64::from(last.reference).checked_sub(bias)?,
            last.slots.into(),
            arch::exit_stub_group(global, &self.jit, trace, 0)? as u64,
        ];
        for (index, found) in found.into_iter().enumerate() {
            require(thread.argument(1 + index)?.number()? == found as f64)?;
        }
        self.jit.protects_code = thread.argument(1 + found.len())?.number()? != 0.0;
        const LINKS_TO_ITSELF: u8 = 2;
        let start = Prototype::at(memory, trace.start_prototype()?)?;
        let patched = start.instruction(start.pc_before(trace.start_address()? + 4)?)?;
        require(
            trace.link_type()? == LINKS_TO_ITSELF && trace.stack_adjustment()?.is_multiple_of(16),
        )?;
        require(
            (trace.start_instruction()? as u8, patched.opcode()) == (opcode::FORL, opcode::JFORL),
        )?;
        require(u32::from(last.machine_offset) <= trace.machine_bytes()?)?;
        require(last.first_entry + u32::from(last.entries) + 2 == trace.map_entries()?)
    }
}

/// The first long run of addresses in the interpreter, and then the second table that starts alike.
fn find_dispatch(global: Global<'_>, interpreter: &Range<usize>) -> Option<Dispatch> {
    const FARTHEST_BYTES: usize = 8192;
    let run = |offset: usize| global.memory.read::<[usize; 16]>(global.address + offset);
    let is_code = |offset: &usize| {
        run(*offset).is_some_and(|run| run.iter().all(|at| interpreter.contains(at)))
    };
    let dynamic = (0..FARTHEST_BYTES).step_by(8).find(is_code)?;
    let fixed =
        (dynamic + 8..FARTHEST_BYTES).step_by(8).find(|offset| run(*offset) == run(dynamic))?;
    Some(Dispatch { dynamic, fixed })
}

/// For an address of the VM.
fn rule_at(address: usize) -> Option<Rule> {
    // SAFETY: the VM is running, and the tables are dropped at once.
    unsafe { loader::unwind_tables(&[address]) }.rule(address)
}
