//! What `record` tells its agents, through the environment.

/// Where agents hand in their journals.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// A name in the abstract socket namespace, which any user can see and connect to.
    pub(crate) socket: String,
    /// Known only to the recorded processes: proves that a journal comes from one of them.
    pub(crate) secret: String,
    /// Proves that the listener is ours, and not a stranger's who took the name after it.
    pub(crate) user: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `None` for a drop-in, which drains its own journal.
    pub endpoint: Option<Endpoint>,
    pub exact: bool,
    pub rate_hz: u32,
    /// To which the rate may fall as samples add up. It is `rate_hz` for a chosen rate.
    pub least_rate_hz: u32,
    pub wall: bool,
    pub alloc: bool,
    pub heap: bool,
    pub native: bool,
    /// Off only to measure their cost.
    pub activities: bool,
    pub count_exits: bool,
    pub all_traces: bool,
    /// False with `--no-jit-log`.
    pub jit_log: bool,
    pub keep_source: bool,
    /// The function whose calls are timed. It has no space.
    pub capture: Option<String>,
    /// A new journal starts as [`Control::Paused`](crate::Control), until its reader says otherwise.
    pub paused: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            endpoint: None,
            exact: false,
            rate_hz: 1000,
            least_rate_hz: 1000,
            wall: false,
            alloc: false,
            heap: false,
            native: false,
            activities: true,
            count_exits: false,
            all_traces: false,
            jit_log: true,
            keep_source: true,
            capture: None,
            paused: false,
        }
    }
}

/// What a sample's weight is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    CpuNs,
    WaitingNs,
    AllocatedBytes,
    /// Of a suspended coroutine. Spans go with it.
    WaitedNs,
    /// Of a block that is followed until it is freed.
    LiveBytes,
}

impl Measure {
    pub const ALL: [Self; 5] =
        [Self::CpuNs, Self::WaitingNs, Self::AllocatedBytes, Self::WaitedNs, Self::LiveBytes];
}

impl Settings {
    pub fn wants(&self, measure: Measure) -> bool {
        [true, self.wall, self.alloc, self.wall, self.heap][measure as usize]
    }

    /// The environment variable that holds [`Settings::encode`].
    pub const VARIABLE: &str = "VMSCOPE_AGENT";

    pub fn from_environment() -> Option<Self> {
        Self::decode(&std::env::var(Self::VARIABLE).ok()?)
    }

    /// Words of the form `key=value`, with spaces between them.
    pub fn encode(&self) -> String {
        let mut text = format!(
            "exact={} rate={} least={} wall={} alloc={} heap={} native={} activities={} exits={} traces={} log={} source={} paused={}",
            self.exact,
            self.rate_hz,
            self.least_rate_hz,
            self.wall,
            self.alloc,
            self.heap,
            self.native,
            self.activities,
            self.count_exits,
            self.all_traces,
            self.jit_log,
            self.keep_source,
            self.paused
        );
        if let Some(function) = &self.capture {
            text += &format!(" capture={function}");
        }
        if let Some(Endpoint { socket, secret, user }) = &self.endpoint {
            text += &format!(" socket={socket} secret={secret} user={user}");
        }
        text
    }

    pub fn decode(text: &str) -> Option<Self> {
        fn value<T: std::str::FromStr>(text: &str, key: &str) -> Option<T> {
            text.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='))?.parse().ok()
        }
        let endpoint = || {
            Some(Endpoint {
                socket: value(text, "socket")?,
                secret: value(text, "secret")?,
                user: value(text, "user")?,
            })
        };
        Some(Self {
            endpoint: endpoint(),
            exact: value(text, "exact")?,
            rate_hz: value(text, "rate")?,
            least_rate_hz: value(text, "least").or(value(text, "rate"))?,
            wall: value(text, "wall")?,
            alloc: value(text, "alloc")?,
            heap: value(text, "heap").unwrap_or(false),
            native: value(text, "native").unwrap_or(false),
            activities: value(text, "activities").unwrap_or(true),
            count_exits: value(text, "exits")?,
            all_traces: value(text, "traces").unwrap_or(false),
            jit_log: value(text, "log")?,
            keep_source: value(text, "source")?,
            capture: value(text, "capture"),
            paused: value(text, "paused")?,
        })
    }
}
