//! Who a process is: a row of texts, any of which may be empty.

/// The kind of a record that holds a process's number, as a `u64`, and then its identity.
pub const KIND: u16 = 4;
/// Ends each text.
pub const SEPARATOR: u8 = 0;
pub const MOST_BYTES: usize = 2048;
/// The decoder may forget a process that has had no sample for longer than this.
pub const KEPT_NS: u64 = 5_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub pid: String,
    /// The pid of its group leader, which tells its application.
    pub leader: String,
    pub registered_name: String,
    /// Its initial call.
    pub module: String,
    pub function: String,
    pub arity: u8,
    pub label: String,
}

impl Identity {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut texts = bytes.split(|&byte| byte == SEPARATOR).map(String::from_utf8_lossy);
        let mut text = || texts.next().map(String::from);
        Some(Self {
            pid: text()?,
            leader: text()?,
            registered_name: text()?,
            module: text()?,
            function: text()?,
            arity: text()?.parse().ok()?,
            label: text()?,
        })
    }

    pub fn to_bytes(&self) -> Box<[u8]> {
        let Self { pid, leader, registered_name, module, function, arity, label } = self;
        let texts = [pid, leader, registered_name, module, function, &arity.to_string(), label];
        texts.iter().flat_map(|text| text.bytes().chain([SEPARATOR])).collect()
    }

    /// Whether its initial call is one that all sorts of processes share.
    pub fn is_generic(&self) -> bool {
        ["erlang", "proc_lib"].contains(&self.module.as_str())
    }
}

/// A process is read again after 1, 2, 4 and so on of its samples or pauses, since it may have
/// taken a name meanwhile. `count` is how many came before this one.
pub fn is_due(count: u32) -> bool {
    const LONGEST_GAP: u32 = 256;
    count.is_power_of_two() || count.is_multiple_of(LONGEST_GAP)
}
