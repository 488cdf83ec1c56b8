//! Checks the VM at its first use, and sets the agent to work.

use std::cell::Cell;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, PoisonError};

use vmscope_agent::{Hooks, loader, output, settings};
use vmscope_journal::{Settings, WARNING, Writer};
use vmscope_luajit_vm::protocol::RUNTIME;

use crate::agent::{AGENT, Agent};
use crate::api::Api;
use crate::calibrate::calibrate;
use crate::jit::HANDLERS;
use crate::jit::dispatch::{self, Redirected};
use crate::spans::names;
use crate::state::{self, Journals, tap};
use crate::{allocator, join, patches, sampling, ticks};

static HOOKS: Hooks = Hooks {
    runtime: RUNTIME,
    greet,
    announce: || {
        state::visit_all().for_each(|state| _ = state.tracked.announce(&Journals, true));
        names::announce_all();
    },
    tick: ticks::take_sample,
    after_end: ticks::after_end,
    after_fork: sampling::after_fork,
    at_exit: || state::visit_all().for_each(|state| join::finish(&state)),
};

/// Tells `record` why a LuaJIT in this process is not recorded.
pub fn refuse(problem: &str) {
    let reason = format!("this LuaJIT cannot be recorded: {problem}");
    let _nobody_listens = vmscope_journal::refuse(settings(), &reason);
}

/// `None` if this process is not being recorded, or no longer.
pub fn start(api: &'static Api) -> Option<&'static Agent> {
    let wanted = Agent::get().is_some() || std::env::var_os(Settings::VARIABLE).is_some();
    wanted.then(|| start_for_drop_in(api))?.filter(|_| !output::is_off())
}

/// `None` if the VM fails our checks.
pub fn start_for_drop_in(api: &'static Api) -> Option<&'static Agent> {
    /// The LuaJIT that was last checked, whatever the outcome.
    static CHECKED: AtomicPtr<Api> = AtomicPtr::new(std::ptr::null_mut());
    static CHECKING: Mutex<()> = Mutex::new(());
    // Calibration loads a chunk, which leads back here.
    thread_local!(static STARTING: Cell<bool> = const { Cell::new(false) });
    let is_checked = || std::ptr::eq(CHECKED.load(Acquire), api);
    if !is_checked() && !STARTING.replace(true) {
        let _alone = CHECKING.lock().unwrap_or_else(PoisonError::into_inner);
        if !is_checked() {
            let agent = check(api).inspect_err(|problem| refuse(problem));
            AGENT.store(agent.map(|it| Box::into_raw(Box::new(it))).unwrap_or_default(), Release);
            tap::WATCHER.get_or_init(|| allocator::watch);
            Agent::get().inspect(|_| vmscope_agent::start(&HOOKS));
            CHECKED.store(std::ptr::from_ref(api).cast_mut(), Release);
        }
        STARTING.set(false);
    }
    is_checked().then(Agent::get)?
}

fn check(api: &'static Api) -> Result<Agent, &'static str> {
    // The program's standard error is not ours to write to.
    std::panic::set_hook(Box::new(|_| {}));
    let build = calibrate(api)?;
    let redirected = settings().jit_log.then(|| dispatch::install(&build.layout)).flatten();
    let sees_steps = redirected.is_some();
    let sees_exits = redirected == Some(Redirected::All) && build.taken_exit.is_some();
    let events_share_stack = build.layout.jit.is_some_and(|jit| jit.events_share_stack);
    let no_listeners = if !settings().jit_log {
        let message = "the JIT had no listener, so aborts, flushes and exits are missing, and \
                           only traces with a sample are shown, without their bytecode";
        Some(("no-jit-log", message))
    } else if !sees_steps && (build.aborts_need_lua_frame || events_share_stack) {
        let message = "this LuaJIT can crash in a trace listener and could not be guarded, so \
                           aborts, flushes and exits are missing; builds from November 2025 on are safe";
        Some(("listener-unsafe", message))
    } else {
        None
    };
    let helpers = build.greeting.helpers.iter().map(|address| *address as usize);
    let own = check as *const () as usize;
    let code: Vec<_> = helpers.chain([build.layout.interpreter.start, own]).collect();
    // SAFETY: the tables are used only on a thread that is running this LuaJIT.
    let unwind_tables = unsafe { loader::unwind_tables(&code) };
    let handlers = HANDLERS.map(|it| it as usize);
    Ok(Agent { api, build, unwind_tables, no_listeners, handlers, sees_steps, sees_exits })
}

fn greet(journal: &Writer) {
    let Some(Agent { build, no_listeners, sees_steps, .. }) = Agent::get() else { return };
    with_current_folder(|folder| build.greeting.send(journal, &build.layout, true, folder));
    let message = "this LuaJIT's compiler failed vmscope's checks, so its traces are not recorded";
    let jit_rejected = build.jit_rejected.then_some(("jit-unreadable", message));
    let message = "this LuaJIT's interpreter is not as vmscope expects, so traces lack their \
                   recorded bytecode, and samples in them have a range of lines";
    let unseen = (!sees_steps).then_some(("steps-unseen", message));
    let warnings = [jit_rejected, no_listeners.or(unseen)].into_iter().chain(patches::warnings());
    warnings.flatten().for_each(|(code, message)| journal.emit_pair(WARNING, code, message));
}

/// The path is empty if there is none. Safe in a signal handler.
pub fn with_current_folder<T>(work: impl FnOnce(&[u8]) -> T) -> T {
    let mut path = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the buffer has the size that is given.
    let length = unsafe { libc::syscall(libc::SYS_getcwd, path.as_mut_ptr(), path.len()) };
    work(&path[..length.max(1) as usize - 1])
}
