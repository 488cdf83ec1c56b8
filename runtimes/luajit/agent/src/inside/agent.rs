//! The one agent of a process: its start, its forks and its end.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_probe::{Priority, Settings, Writer};

use super::api::Api;
use super::calibrate::{Build, calibrate};
use super::layout::Layout;
use super::{output, state, threads};
use crate::protocol::{RUNTIME, kind};

pub struct Agent {
    pub api: &'static Api,
    pub settings: Settings,
    build: Build,
}

static AGENT: OnceLock<Option<Agent>> = OnceLock::new();
static HOOK_MISSING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Calibration loads a chunk, which leads back to `start`.
    static STARTING: Cell<bool> = const { Cell::new(false) };
}

/// Runs our code in the program's midst: a panic turns the agent off, and `errno` is kept.
/// `work` must call nothing that can throw a Lua error.
#[inline(always)]
pub fn shielded<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    // SAFETY: errno is this thread's.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above.
    let before = unsafe { errno.read() };
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        output::warn("agent-failed", "vmscope's agent met an internal error and stopped recording");
        output::stop();
        None
    });
    // SAFETY: as above.
    unsafe { errno.write(before) };
    result
}

pub fn note_missing_hook() {
    HOOK_MISSING.store(true, Relaxed);
    output::forget_what_was_sent();
}

impl Agent {
    #[inline]
    pub fn get() -> Option<&'static Self> {
        AGENT.get()?.as_ref()
    }

    /// `None` if this process is not being recorded, or no longer.
    pub fn start(api: &'static Api) -> Option<&'static Self> {
        let wanted = AGENT.get().is_some() || std::env::var_os(Settings::VARIABLE).is_some();
        wanted.then(|| Self::start_for_drop_in(api))?.filter(|_| !output::is_off())
    }

    /// `None` if the VM fails our checks.
    pub fn start_for_drop_in(api: &'static Api) -> Option<&'static Self> {
        if STARTING.replace(true) {
            return None;
        }
        let agent = AGENT.get_or_init(|| Self::new(api));
        STARTING.set(false);
        agent.as_ref()
    }

    fn new(api: &'static Api) -> Option<Self> {
        // The program's standard error is not ours to write to.
        std::panic::set_hook(Box::new(|_| {}));
        let settings = Settings::from_environment().unwrap_or_default();
        let journal = Writer::connect(&settings, RUNTIME).ok();
        let agent = calibrate(api).map(|build| Self { api, settings, build });
        // SAFETY: nothing writes before there is an agent. Both functions stay loaded for good.
        unsafe {
            output::reset(
                journal.inspect(|journal| agent.iter().for_each(|agent| agent.greet(journal))),
            );
            libc::pthread_atfork(None, None, Some(after_fork_in_child));
            libc::atexit(at_exit);
        }
        let refuse = |problem: &&str| {
            output::warn("unsupported-vm", &format!("this LuaJIT cannot be recorded: {problem}"))
        };
        agent.inspect_err(refuse).ok()
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.build.layout
    }

    /// The first records of every journal.
    pub fn greet(&self, journal: &Writer) {
        let build = &self.build;
        let folder = std::env::current_dir().unwrap_or_default();
        output::emit_to(journal, kind::HELLO, Priority::Event, |out| {
            out.bytes(build.version.as_bytes()).bytes(folder.as_os_str().as_encoded_bytes());
            out.u8(build.layout.funcf).u8(build.last_ir_opcode).u32(8 * build.helpers.len() as u32);
            build.helpers.iter().for_each(|address| _ = out.u64(*address));
            out.bytes(build.builtins.as_bytes());
            Some(())
        });
        if build.jit_rejected {
            let message =
                "this LuaJIT's compiler failed vmscope's checks, so its traces are not recorded";
            output::warn_in(journal, "jit-unreadable", message);
        }
        if HOOK_MISSING.load(Relaxed) {
            let message = "vmscope could not watch this LuaJIT load code, \
                           so some functions may lack their name or their source text";
            output::warn_in(journal, "loader-unwatched", message);
        }
    }
}

/// The child gets a journal of its own, and sends again whatever it needs of its parent's.
unsafe extern "C" fn after_fork_in_child() {
    shielded(|| {
        let agent = Agent::get()?;
        let journal =
            (!output::is_off()).then(|| Writer::connect(&agent.settings, RUNTIME).ok()).flatten();
        // SAFETY: a new child has only this thread, and that is not writing a record.
        unsafe { output::reset(journal.inspect(|journal| agent.greet(journal))) };
        state::after_fork();
        threads::after_fork(agent);
        Some(())
    });
}

extern "C" fn at_exit() {
    shielded(|| {
        state::for_each(state::State::finish);
        Some(())
    });
}
