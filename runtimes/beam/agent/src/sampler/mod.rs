//! Timer samples of the schedulers, taken in a signal handler.
//!
//! `specimen` and `layout` check what is assumed of the VM, once. On each tick, `observe` finds out what
//! the scheduler is doing, `walk` reads the Erlang stack, `sizes` measures what it works on, and `sink`
//! writes it down. None of these allocates or takes a lock, and they copy what may have been freed with guarded reads.
//! `sweep` and `allocations` take samples of other kinds, with the same walker and sink.

mod allocations;
mod backtrace;
mod bifs;
mod copies;
mod dirty;
mod engine;
mod erts;
mod exported;
mod identity;
mod image;
mod instructions;
mod label;
mod landmarks;
mod layout;
mod libraries;
mod lookup;
mod machine;
mod memo;
mod memory;
mod module;
mod naming;
mod nifs;
mod observe;
mod processes;
mod ranges;
mod root;
mod routines;
mod sink;
mod sizes;
mod specimen;
mod state;
mod study;
mod sweep;
mod switch;
mod terms;
mod threads;
mod unwind;
mod walk;
mod watcher;

use std::ffi::CStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use rustler::{Atom, Decoder, Term};
use vmscope_agent::timer;
use vmscope_journal::{Control, Priority, Reader, Writer, local_journal};

pub use self::allocations::{note_collection, samples_allocations};
use self::layout::Caller;
pub use self::naming::{identify_described, identify_running};
pub use self::nifs::rehearse;
pub use self::processes::{Subjects, why_it_sleeps};
use self::sink::Sink;
use self::sweep::Sweep;
use crate::wire::{Batch, native, note, sample};

const JOURNAL_BYTES_PER_CORE: usize = 1 << 20;

static OFFERED: Mutex<Option<Arc<Writer>>> = Mutex::new(None);

/// The journal of `vmscope record`, for a sampler that is started with `recorder`.
pub fn offer_journal(journal: Arc<Writer>) {
    *OFFERED.lock().unwrap_or_else(PoisonError::into_inner) = Some(journal);
}

pub struct Sampler {
    sink: Arc<Sink>,
    /// `None` where the journal is that of `vmscope record`.
    reader: Option<Mutex<Reader>>,
    sweep: Mutex<Option<Sweep>>,
}

impl Sampler {
    /// `options` is the map that `vmscope_sampler` passes. The error tells the user why this VM
    /// cannot be sampled.
    pub fn start(options: Term<'_>) -> Result<Self, String> {
        let (module, Md5Bytes(md5), line, schedulers): (Term<'_>, _, _, _) =
            option(options, "caller").ok_or("the caller is not known")?;
        let examples: Term<'_> = option(options, "examples").ok_or("the examples are not known")?;
        let (module, examples) = (module.as_c_arg(), examples.as_c_arg());
        let caller = Caller { module, md5, line, schedulers, examples };
        let shared = OFFERED.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let shared = shared.filter(|_| option(options, "recorder") == Some(true));
        let (journal, reader) = shared.map(|journal| (journal, None)).unwrap_or_else(|| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let (writer, reader) = local_journal(cores.clamp(4, 32) * JOURNAL_BYTES_PER_CORE);
            (Arc::new(writer), Some(Mutex::new(reader)))
        });
        let is_native = option(options, "native") == Some(true);
        let rate_hz = option(options, "rate").unwrap_or(1000);
        let least_rate_hz = option(options, "least_rate").unwrap_or(rate_hz);
        let sink = Arc::new(Sink::new(journal, [rate_hz, least_rate_hz], is_native));
        let sweeps = option(options, "wall") == Some(true);
        let (sweep, is_fallback) = begin(&sink, &caller, sweeps).map_err(|why| why.to_string())?;
        if let Some(state) = option(options, "allocation_tracer") {
            allocations::subscribe(state, &sink);
        }
        let message = "perf_event_open is not allowed here, so the kernel's tick limits the \
                       sample rate. Shares are right, but need a longer run.";
        let slow_timer = is_fallback.then_some(("slow-timer", message));
        let message = "The check of how this VM keeps its processes' names failed, so they have only their pids.";
        let is_nameless = study::studied().is_none_or(|study| study.identities.is_none());
        let nameless = is_nameless.then_some(("unnamed-processes", message));
        for (code, message) in
            slow_timer.into_iter().chain(nameless).chain(timer::system_time_warning())
        {
            let warning = note::payload(&["warning", code, message]);
            sink.journal.write(note::KIND, Priority::Event, &[&warning]);
        }
        Ok(Self { sink, reader, sweep: Mutex::new(sweep) })
    }

    /// Where the rate may fall, call it several times a second.
    pub fn drain(&self, out: &mut Batch) {
        engine::oversee();
        self.with_reader(|reader| {
            while let Some((kind, payload)) = reader.next_record() {
                let name = || exported::with_name(payload, engine::stays_loaded);
                let named = (kind == native::PLACE).then(name).flatten();
                out.push(kind, named.as_deref().unwrap_or(payload));
            }
            match reader.take_losses().samples {
                0 => {}
                lost => out.push(sample::LOST, &lost.to_le_bytes()),
            }
        });
    }

    pub fn set_paused(&self, paused: bool) {
        let control = if paused { Control::Paused } else { Control::On };
        self.with_reader(|reader| reader.set_control(control));
    }

    /// May be called more than once. What was sampled can still be drained.
    pub fn stop(&self) {
        engine::unsubscribe(&self.sink);
        allocations::unsubscribe(&self.sink);
        *self.sweep.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn is_paused(&self) -> bool {
        self.sink.journal.control() != Control::On
    }

    /// The pids of the processes whose mailbox may have been long since the last call.
    pub fn take_crowded(&self) -> Vec<usize> {
        let sweep = self.sweep.try_lock().ok();
        sweep.and_then(|sweep| sweep.as_ref().map(Sweep::take_crowded)).unwrap_or_default()
    }

    fn with_reader(&self, work: impl FnOnce(&mut Reader)) {
        if let Some(reader) = &self.reader {
            work(&mut reader.lock().unwrap_or_else(PoisonError::into_inner));
        }
    }
}

/// With whether the timers are the fallback.
fn begin(
    sink: &Arc<Sink>,
    caller: &Caller,
    sweeps: bool,
) -> Result<(Option<Sweep>, bool), Rejected> {
    let vm = engine::check(caller)?;
    let sweep = processes::known().filter(|_| sweeps).map(|processes| {
        let schedulers = threads::schedulers(caller.schedulers)?.into_iter();
        let normal = schedulers.filter(|&(_, dirty)| !dirty).map(|(thread, _)| thread);
        Sweep::start(vm, processes, sink.clone(), normal.collect()).map_err(Rejected::Timer)
    });
    Ok((sweep.transpose()?, engine::subscribe(sink)?))
}

struct Md5Bytes(module::Md5);

impl<'a> Decoder<'a> for Md5Bytes {
    fn decode(term: Term<'a>) -> rustler::NifResult<Self> {
        match term.decode::<rustler::Binary<'_>>()?.as_chunks() {
            (&[low, high], []) => Ok(Self([low, high].map(usize::from_ne_bytes))),
            _ => Err(rustler::Error::BadArg),
        }
    }
}

fn option<'a, T: Decoder<'a>>(options: Term<'a>, key: &str) -> Option<T> {
    options.map_get(Atom::from_str(options.get_env(), key).ok()?).ok()?.decode().ok()
}

/// Why a VM cannot be sampled.
#[derive(Debug)]
enum Rejected {
    NoJit,
    Symbol(&'static CStr),
    Layout(&'static str),
    NoGuardedReads,
    SignalTaken,
    Timer(io::Error),
}

impl fmt::Display for Rejected {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoJit => write!(to, "it runs without the JIT"),
            Self::Symbol(name) => write!(to, "it does not export {}", name.to_string_lossy()),
            Self::Layout(what) => write!(to, "the check of {what} failed"),
            Self::NoGuardedReads => write!(to, "its sandbox forbids process_vm_readv"),
            Self::SignalTaken => write!(to, "something else in it has taken the timers' signal"),
            Self::Timer(error) => write!(to, "its schedulers cannot be given timers: {error}"),
        }
    }
}
