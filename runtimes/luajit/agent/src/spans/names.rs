//! Numbers the names of spans, and sends the spans that have ended.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use vmscope_agent::output;
use vmscope_journal::Measure;
use vmscope_luajit_vm::protocol::{SpanTag, kind};

const MOST_NAMES: usize = 256;

struct Slot {
    text: OnceLock<Box<[u8]>>,
    sent_in_epoch: AtomicU32,
}

/// The last is for all that have found no room.
static NAMES: [Slot; MOST_NAMES + 1] =
    [const { Slot { text: OnceLock::new(), sent_in_epoch: AtomicU32::new(0) } }; _];

pub fn number(text: &[u8]) -> u16 {
    let has_it = |slot: &Slot| **slot.text.get_or_init(|| text.into()) == *text;
    NAMES[..MOST_NAMES].iter().position(has_it).unwrap_or(MOST_NAMES) as u16
}

/// Makes sure that the decoder knows the name.
#[inline]
pub fn announce(number: u16) -> Option<()> {
    let (slot, epoch) = (NAMES.get(usize::from(number))?, output::epoch());
    if slot.sent_in_epoch.load(Acquire) != epoch {
        let text = slot.text.get_or_init(|| b"[other spans]".as_slice().into());
        output::emit(kind::SPAN_NAME, &|out| out.u16(number).bytes(text).end())?;
        slot.sent_in_epoch.store(epoch, Release);
    }
    Some(())
}

/// For a new journal, such as a child's. Safe in a signal handler.
pub fn announce_all() {
    let used = NAMES.iter().take_while(|slot| slot.text.get().is_some()).count();
    (0..used as u16).for_each(|number| _ = announce(number));
}

/// Its end, its length and its packed tag.
pub type Span = [u64; 3];

#[inline]
pub fn span(tag: SpanTag, start_ns: u64, end_ns: u64) -> Span {
    [end_ns, end_ns.saturating_sub(start_ns), tag.pack()]
}

/// The decoder must know their names.
pub fn send_spans(state: u32, spans: &[Span]) -> Option<()> {
    output::emit_sample(Measure::WaitedNs, kind::SPANS, &|out| {
        spans.as_flattened().iter().fold(out.u32(state), |out, word| out.u64(*word)).end()
    })
}
