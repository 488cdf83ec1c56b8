//! What the VM's own routines do.

macro_rules! routines {
    ($($name:ident $phrase:literal,)*) => {
        /// A kind of work that ERTS's functions, or the code that all modules share, are for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Routine { $($name,)* }

        impl Routine {
            /// In the order of `routine as usize`.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub const fn phrase(self) -> &'static str {
                match self { $(Self::$name => $phrase,)* }
            }
        }
    };
}

routines! {
    Allocate "allocating memory",
    AppendBinary "copying a binary",
    Arithmetic "bignum or float arithmetic",
    Bignum "bignum arithmetic",
    BuildBinary "building a binary",
    Call "looking up a function",
    CollectEarly "early garbage collection",
    CollectMailbox "garbage collection with a long mailbox",
    Compare "comparing terms",
    CompileRegex "compiling a regular expression",
    Copy "copying a term",
    CopyBinary "copying a binary",
    Dictionary "process dictionary",
    Encode "encoding or decoding a term",
    Exception "raising an exception",
    Hash "hashing a term",
    Idle "waiting for work",
    Length "counting a list",
    Literals "scanning a heap for literals",
    Load "loading code",
    Lock "waiting for a lock",
    Locking "taking a lock",
    Mailbox "scanning a mailbox",
    Map "map operations",
    MatchBinary "matching a binary",
    Receive "receiving a message",
    Send "sending a message",
    Signals "handling signals",
    Spawn "spawning a process",
}

impl Routine {
    /// Whether it says more than its callers do: a spawn is slow for what it copies.
    pub fn is_telling(self) -> bool {
        matches!(self, Self::Lock | Self::Copy | Self::Bignum | Self::CompileRegex)
    }

    /// The one to name for time in `inner`, under a call of `outer`.
    pub fn choose(outer: Option<Self>, inner: Option<Self>) -> Option<Self> {
        inner.filter(|inner| inner.is_telling()).or(outer).or(inner)
    }
}
