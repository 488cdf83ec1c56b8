//! What only Erlang code can find out. `vmscope_notes` writes these, as rows of texts.

use vmscope_journal::Cursor;

/// The kind of a record that holds one [`Note`].
pub const KIND: u16 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note<'a> {
    Vm {
        version: &'a str,
        folder: &'a str,
        otp_libraries: &'a str,
    },
    Setting {
        key: &'a str,
        value: &'a str,
    },
    /// A folder of the code path.
    CodePath(&'a str),
    /// Either path may be empty, or stale.
    Module {
        name: &'a str,
        source: &'a str,
        beam: &'a str,
    },
    /// Its modules are separated by line feeds.
    Application {
        name: &'a str,
        modules: &'a str,
    },
    /// The pid of the group leader of an application's processes.
    Leader {
        pid: &'a str,
        application: &'a str,
    },
    /// The pid of a process of vmscope's own, whose samples are not the program's.
    Own(&'a str),
    /// A row of a census. The process's identity has come just before.
    Load {
        process: u64,
        at_ns: u64,
        /// Reductions a second, messages in the mailbox, and bytes of memory.
        amounts: [u64; 3],
    },
    /// The length of a mailbox, and the identity of its process.
    Mailbox {
        at_ns: u64,
        process: u64,
        messages: u64,
        identity: &'a [u8],
    },
    /// All of the VM's memory.
    Heap {
        at_ns: u64,
        bytes: u64,
    },
    /// Begins a row of an inventory: so many processes like this one. `process` is zero unless the
    /// row is that one's own.
    Holder {
        count: u64,
        process: u64,
        identity: &'a [u8],
    },
    /// What they hold. A table has a name.
    Part {
        kind: &'a str,
        name: &'a str,
        bytes: u64,
    },
    /// Ends an inventory, with the VM's own figures.
    Inventory {
        at_ns: u64,
        totals: Totals,
    },
    Warning {
        code: &'a str,
        message: &'a str,
    },
    /// Every module that earlier records refer to has had its note.
    UpToDate,
}

/// In bytes, as `erlang:memory/0` and `persistent_term:info/0` have them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    pub all: u64,
    pub processes: u64,
    pub binaries: u64,
    pub tables: u64,
    pub atoms: u64,
    pub code: u64,
    pub persistent_terms: u64,
}

struct Texts<'a>(Cursor<'a>);

impl<'a> Texts<'a> {
    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.0.bytes()?).ok()
    }

    fn number(&mut self) -> Option<u64> {
        self.text()?.parse().ok()
    }
}

impl<'a> Note<'a> {
    pub fn read(payload: &'a [u8]) -> Option<Self> {
        let mut from = Texts(Cursor(payload));
        Some(match from.text()? {
            "vm" => Self::Vm {
                version: from.text()?,
                folder: from.text()?,
                otp_libraries: from.text()?,
            },
            "setting" => Self::Setting { key: from.text()?, value: from.text()? },
            "code-path" => Self::CodePath(from.text()?),
            "module" => {
                Self::Module { name: from.text()?, source: from.text()?, beam: from.text()? }
            }
            "application" => Self::Application { name: from.text()?, modules: from.text()? },
            "leader" => Self::Leader { pid: from.text()?, application: from.text()? },
            "own" => Self::Own(from.text()?),
            "load" => Self::Load {
                process: from.number()?,
                at_ns: from.number()?,
                amounts: [from.number()?, from.number()?, from.number()?],
            },
            "mailbox" => Self::Mailbox {
                at_ns: from.number()?,
                process: from.number()?,
                messages: from.number()?,
                identity: from.0.bytes()?,
            },
            "heap" => Self::Heap { at_ns: from.number()?, bytes: from.number()? },
            "holder" => Self::Holder {
                count: from.number()?,
                process: from.number()?,
                identity: from.0.bytes()?,
            },
            "part" => Self::Part { kind: from.text()?, name: from.text()?, bytes: from.number()? },
            "inventory" => Self::Inventory {
                at_ns: from.number()?,
                totals: Totals {
                    all: from.number()?,
                    processes: from.number()?,
                    binaries: from.number()?,
                    tables: from.number()?,
                    atoms: from.number()?,
                    code: from.number()?,
                    persistent_terms: from.number()?,
                },
            },
            "warning" => Self::Warning { code: from.text()?, message: from.text()? },
            "up-to-date" => Self::UpToDate,
            _ => return None,
        })
    }
}

/// The payload of a note with these texts.
pub fn payload(texts: &[&str]) -> Vec<u8> {
    let framed = |text: &&str| [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    texts.iter().flat_map(framed).collect()
}
