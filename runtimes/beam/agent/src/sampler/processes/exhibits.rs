//! The processes of `vmscope_exhibits`, which show where this VM keeps a process that waits.

use std::sync::OnceLock;

use rustler::{NifMap, Term};

use super::super::study::{Study, studied};
use super::fields::{Fields, Words, read_words};
use super::heap::HeapFields;
use super::monitors::Monitors;
use super::shapes::Shapes;
use super::table::Table;

static KNOWN: OnceLock<Processes> = OnceLock::new();

/// The host calls the NIF, at high priority. The listener, at normal priority, monitors the host
/// and waits for a message. The sleeper, at low priority, waits for a timer. Sizes are in words.
#[derive(NifMap)]
pub struct Exhibits<'a> {
    pub process_limit: usize,
    pub host: Term<'a>,
    pub listener: Term<'a>,
    pub sleeper: Term<'a>,
    /// From here on, the listener's.
    pub monitor: Term<'a>,
    pub reductions: usize,
    pub heap_size: usize,
    pub stack_size: usize,
    pub recent_size: usize,
    pub old_heap_size: usize,
    pub binaries_size: usize,
    pub first_message: Term<'a>,
    pub messages: usize,
    /// The sleeper's, which it has not looked at.
    pub unseen_messages: usize,
    /// A map, a fun, and a binary that is not on the heap.
    pub terms: (Term<'a>, Term<'a>, Term<'a>),
    /// A term and its size.
    pub proof: (Term<'a>, usize),
}

/// The three processes' fields.
pub struct Shown {
    pub host: Words,
    pub listener: Words,
    pub sleeper: Words,
}

pub struct Processes {
    pub study: &'static Study,
    pub table: Table,
    pub fields: Fields,
    pub(super) monitors: Monitors,
    /// Only what measures memory or sizes needs these two.
    pub heap: Option<HeapFields>,
    pub(super) shapes: Option<Shapes>,
}

pub fn known() -> Option<&'static Processes> {
    KNOWN.get()
}

/// The error is the check that has failed.
pub fn study(exhibits: &Exhibits<'_>) -> Result<(), &'static str> {
    let study = studied().ok_or("a process")?;
    let erts = &study.erts;
    let host = erts.scheduler_data().and_then(|data| erts.current_process(data));
    let host = host.ok_or("the running process")?;
    let table = Table::find(&erts.image, exhibits, host).ok_or("the table of processes")?;
    let words = |pid: Term<'_>| table.address_of(pid.as_c_arg()).map(read_words).ok_or("a pid");
    let shown = Shown {
        host: read_words(host),
        listener: words(exhibits.listener)?,
        sleeper: words(exhibits.sleeper)?,
    };
    let fields = Fields::calibrate(exhibits, &shown)?;
    let monitors = Monitors::calibrate(exhibits, &shown).ok_or("a process's monitors")?;
    let heap = HeapFields::calibrate(exhibits, &shown, &fields, host);
    let shapes = Shapes::calibrate(exhibits);
    KNOWN.get_or_init(|| Processes { study, table, fields, monitors, heap, shapes });
    Ok(())
}
