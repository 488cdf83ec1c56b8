//! Stacks, and the amounts charged to them.

use crate::{FunctionId, Lines, MetricId, Name, SpanPath, StackId, ThreadId, TraceId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Sampled,
    Counted,
    Estimated,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sampled => "sampled",
            Self::Counted => "counted",
            Self::Estimated => "estimated",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: String,
    /// Empty for an imported weight that has none.
    pub unit: String,
    pub method: Method,
}

impl Metric {
    pub const TIME: &str = "time";
    pub const ALLOCATED: &str = "allocated";
    pub const CALLS: &str = "calls";
    pub const WAITED: &str = "waited";
    pub const QUICK: &str = "quick";
    pub const LIVE: &str = "live";
    pub const RETAINED: &str = "retained";

    pub fn time(method: Method) -> Self {
        Self { name: Self::TIME.into(), unit: "ns".into(), method }
    }

    pub fn allocated(method: Method) -> Self {
        Self { name: Self::ALLOCATED.into(), unit: "bytes".into(), method }
    }

    /// Time that a coroutine or a process was suspended. Its samples have the state `Waiting`.
    pub fn waited(method: Method) -> Self {
        Self { name: Self::WAITED.into(), ..Self::time(method) }
    }

    /// What would be `time`, in the captured calls that `--slower-than` has passed over.
    pub fn quick(method: Method) -> Self {
        Self { name: Self::QUICK.into(), ..Self::time(method) }
    }

    /// Bytes that have outlived collections, by the stack that allocated them. A level.
    pub fn live() -> Self {
        Self { name: Self::LIVE.into(), ..Self::allocated(Method::Sampled) }
    }

    /// Bytes by the path that holds them. A level.
    pub fn retained() -> Self {
        Self { name: Self::RETAINED.into(), ..Self::allocated(Method::Counted) }
    }

    /// Calls of a stack's innermost function.
    pub fn calls() -> Self {
        Self { name: Self::CALLS.into(), unit: "count".into(), method: Method::Counted }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Compiled,
    Interpreted,
    Native,
    Gc,
    Compiling,
    Waiting,
    /// Ready to run, but not on a CPU.
    Runnable,
    Unknown,
}

impl State {
    /// In the order of `state as usize`.
    pub const ALL: [Self; 8] = [
        Self::Compiled,
        Self::Interpreted,
        Self::Native,
        Self::Gc,
        Self::Compiling,
        Self::Waiting,
        Self::Runnable,
        Self::Unknown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Compiled => "compiled",
            Self::Interpreted => "interpreted",
            Self::Native => "native",
            Self::Gc => "gc",
            Self::Compiling => "compiling",
            Self::Waiting => "waiting",
            Self::Runnable => "runnable",
            Self::Unknown => "unknown",
        }
    }

    pub fn is_on_cpu(self) -> bool {
        !matches!(self, Self::Waiting | Self::Runnable)
    }
}

/// A function, and where it stood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: FunctionId,
    pub pc: Option<u32>,
    /// More than one line where compiled code cannot be told apart any finer.
    pub lines: Option<Lines>,
}

impl Frame {
    pub fn of(function: FunctionId) -> Self {
        Self { function, pc: None, lines: None }
    }
}

/// A node of the call tree. Its caller is always defined before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    pub caller: Option<StackId>,
    pub frame: Frame,
}

/// Where in a trace the VM stood, or from where it had called a helper or the collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TraceSite {
    pub trace: TraceId,
    /// The latest snapshot, which gives the range of IR.
    pub snapshot: Option<u16>,
    /// The instruction pointer, or a helper's return address, from the start of the machine code.
    /// Either way, the instruction that took the time usually ends at this offset.
    pub offset: Option<u32>,
}

/// A number of items or bytes, by how many bits it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(pub u8);

impl Size {
    pub fn of(count: u64) -> Self {
        Self((u64::BITS - count.leading_zeros()) as u8)
    }

    /// The count is at least this, and less than twice this.
    pub fn least(self) -> u64 {
        self.0.checked_sub(1).map_or(0, |bits| 1 << bits.min(62))
    }
}

/// What an amount is charged to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub thread: ThreadId,
    /// `None` where no frame could be found.
    pub stack: Option<StackId>,
    pub state: State,
    pub site: Option<TraceSite>,
    /// More about the state. For an unknown one, why no stack was found. For any other, what ran:
    /// a routine of the VM (`table rehash`), `SYMBOL in LIBRARY`, `in LIBRARY` or `kernel`.
    /// The kernel's work for a routine is as in `table rehash (kernel)`.
    /// A routine's phrase must not end in `in WORD`, which would be taken for a library.
    ///
    /// For the metric `waited`, what the wait is for: the name or else the kind of the thread that
    /// was called, a timer, a port, a node, or [`Context::IDLE`]. With none, the innermost
    /// function tells.
    pub activity: Option<Name>,
    pub span: Option<SpanPath>,
    /// Of what it worked on, where the VM can tell: a table, a loop, a string, a list, a mailbox.
    pub size: Option<Size>,
}

impl Context {
    /// The activity of a server that waits for work.
    pub const IDLE: &str = "idle";

    pub fn new(thread: ThreadId, stack: Option<StackId>, state: State) -> Self {
        Self { thread, stack, state, site: None, activity: None, span: None, size: None }
    }

    /// What ran, if the activity tells that and not why the stack is missing or what a wait is for.
    pub fn known_activity(&self) -> Option<Name> {
        self.activity.filter(|_| self.state != State::Unknown && self.state.is_on_cpu())
    }

    /// What a wait is for, if the activity tells.
    pub fn awaited(&self) -> Option<Name> {
        self.activity.filter(|_| self.state == State::Waiting)
    }
}

/// The innermost frame's own amount of one metric, over one interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// The start of the interval, which is at most `Profile::resolution_ns` long.
    pub at_ns: u64,
    pub context: Context,
    pub metric: MetricId,
    /// How many observations this rests on: the measure of its noise. Zero for counted amounts.
    pub count: u64,
    /// Finite and not negative. Whole, except for imported weights.
    pub amount: f64,
}
