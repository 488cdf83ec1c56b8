//! Which of the JIT's events reach the agent. A handler is withdrawn by writing a number into its
//! place in the VM's table of listeners: that calls nothing, and so works inside the allocator.

use std::ffi::{CStr, c_int};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use vmscope_agent::output;
use vmscope_luajit_vm::structures::{ALL_EVENTS, Function, Global, Heap, Table, Value, object};

pub const TRACE: u8 = 0;
pub const EXIT: u8 = 1;
/// In the order of the events' numbers.
pub const EVENT_NAMES: [&CStr; 2] = [c"trace", c"texit"];

/// Where the VM's table of listeners keeps the one for an event.
pub const fn event_key(name: &CStr) -> c_int {
    let mut rest = name.to_bytes();
    let mut hash = rest.len() as u32;
    while let [byte, later @ ..] = rest {
        hash ^= hash.rotate_left(6).wrapping_add(*byte as u32);
        rest = later;
    }
    (hash << 3) as c_int
}

const KEYS: [c_int; 2] = [event_key(EVENT_NAMES[0]), event_key(EVENT_NAMES[1])];

#[derive(Default)]
pub struct Listeners {
    /// Zero until the handlers are attached. `listen` keeps it and them alive with the state.
    table: AtomicUsize,
    handlers: [AtomicUsize; 2],
    /// The program listens too, through our handler, which therefore stays.
    shared: [AtomicBool; 2],
    pub has_full_stack: AtomicBool,
    pub is_muted: AtomicBool,
    /// The agent sees exits without a listener.
    sees_exits: bool,
    has_withdrawn_exits: AtomicBool,
}

enum Place {
    Attached(usize),
    Withdrawn(usize),
    /// The program has gone round our `jit.attach`.
    Taken,
}

impl Listeners {
    pub fn new(sees_exits: bool) -> Self {
        Self { sees_exits, ..Self::default() }
    }

    pub fn begin(&self, listeners: usize, handlers: [usize; 2]) {
        self.handlers.iter().zip(handlers).for_each(|(kept, new)| kept.store(new, Relaxed));
        self.table.store(listeners, Relaxed);
        self.has_withdrawn_exits.store(false, Relaxed);
    }

    pub fn share(&self, event: u8, is_shared: bool) {
        self.shared[usize::from(event)].store(is_shared, Relaxed);
        self.has_withdrawn_exits.store(false, Relaxed);
    }

    pub fn is_shared(&self, event: u8) -> bool {
        self.shared[usize::from(event)].load(Relaxed)
    }

    pub fn has_handler(&self, address: usize) -> bool {
        self.handlers.iter().any(|handler| handler.load(Relaxed) == address)
    }

    fn handler(&self, event: u8) -> Value {
        Value::of(object::FUNCTION, self.handlers[usize::from(event)].load(Relaxed))
    }

    /// The handler's address without its tag, which is a number. The VM may grow the stack between
    /// checking a listener's tag and reading its address, and must then still find the handler.
    fn withdrawn(&self, event: u8) -> Value {
        Value(self.handler(event).address() as u64)
    }

    fn place(&self, memory: Heap<'_>, event: u8) -> Option<Place> {
        let listeners = Table { address: self.table.load(Relaxed), memory };
        let (address, value) = listeners.entry(KEYS[usize::from(event)])?;
        Some(match value {
            _ if value == self.withdrawn(event) => Place::Withdrawn(address),
            _ if value == self.handler(event) => Place::Attached(address),
            _ => Place::Taken,
        })
    }

    pub fn is_attached(&self, memory: Heap<'_>, event: u8) -> bool {
        matches!(self.place(memory, event), Some(Place::Attached(_)))
    }

    /// Whether it has a `record` listener.
    pub fn program_hears_steps(&self, memory: Heap<'_>) -> bool {
        let listeners = Table { address: self.table.load(Relaxed), memory };
        let listener = listeners.entry(const { event_key(c"record") });
        listener.is_some_and(|(_, value)| value.object(object::FUNCTION).is_some())
    }

    fn wants(&self, event: u8) -> bool {
        let is_unsafe = self.has_full_stack.load(Relaxed) || self.is_muted.load(Relaxed);
        self.is_shared(event) || !(is_unsafe || (event == EXIT && self.sees_exits))
    }

    /// In the handler of a trace's event: whether [`Listeners::update`] would find nothing to do.
    pub fn is_settled(&self) -> bool {
        self.has_withdrawn_exits.load(Relaxed) && self.wants(TRACE) && !self.wants(EXIT)
    }

    /// Puts the program's own listener, or nil, in the place of each handler. Safe in a signal handler.
    ///
    /// # Safety
    /// The caller runs the state, and no listener is running.
    pub unsafe fn hand_back(&self, global: Global<'_>) {
        for event in 0..KEYS.len() as u8 {
            let handler =
                Function { address: self.handler(event).address(), memory: global.memory };
            if let Some(Place::Attached(address) | Place::Withdrawn(address)) =
                self.place(global.memory, event)
                && let Some(listener) = handler.first_upvalue()
            {
                // SAFETY: the address is that of a value in the table. The collector needs no
                // barrier for a listener that our handler, which is anchored, refers to.
                unsafe {
                    (address as *mut u64).write(listener);
                    (global.event_mask_address() as *mut u8).write(ALL_EVENTS);
                }
            }
        }
        self.table.store(0, Relaxed);
    }

    /// Warns if a listener has pushed out one of our handlers, and gives whether that is the one
    /// for traces. Safe in a signal handler.
    pub fn check(&self, memory: Heap<'_>) -> bool {
        let is_taken = |event| matches!(self.place(memory, event), Some(Place::Taken));
        if is_taken(TRACE) || (!self.sees_exits && is_taken(EXIT)) {
            let message = "the program replaced vmscope's listener with a jit.attach that it had \
                           saved earlier, so traces or their exits are missing";
            output::warn("listener-replaced", message);
        }
        is_taken(TRACE)
    }

    /// Withdraws an event's handler if it is not wanted now, and gives whether it did. Puts back
    /// one that is wanted, if it `may_enable` events.
    ///
    /// # Safety
    /// The caller runs the state.
    pub unsafe fn update(&self, global: Global<'_>, event: u8, may_enable: bool) -> bool {
        let is_wanted = self.wants(event);
        (event == EXIT).then(|| self.has_withdrawn_exits.store(!is_wanted, Relaxed));
        // SAFETY: the address is that of a value in the table. The collector needs no barrier for
        // a handler that is anchored.
        unsafe {
            match (self.place(global.memory, event), is_wanted) {
                (Some(Place::Attached(address)), false) => {
                    (address as *mut u64).write(self.withdrawn(event).0);
                    return true;
                }
                (Some(Place::Withdrawn(address)), true) if may_enable => {
                    (address as *mut u64).write(self.handler(event).0);
                    (global.event_mask_address() as *mut u8).write(ALL_EVENTS);
                }
                _ => {}
            }
        }
        false
    }
}
