//! What only Erlang code can find out. `vmscope_notes` writes these, as rows of texts.

use vmscope_probe::Cursor;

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
    /// What a sampled process is known as.
    Process {
        process: u64,
        name: &'a str,
    },
    Warning {
        code: &'a str,
        message: &'a str,
    },
    /// Every module that earlier records refer to has had its note.
    UpToDate,
}

impl<'a> Note<'a> {
    pub fn read(payload: &'a [u8]) -> Option<Self> {
        let mut from = Cursor(payload);
        let mut text = || str::from_utf8(from.bytes()?).ok();
        Some(match text()? {
            "vm" => Self::Vm { version: text()?, folder: text()?, otp_libraries: text()? },
            "setting" => Self::Setting { key: text()?, value: text()? },
            "code-path" => Self::CodePath(text()?),
            "module" => Self::Module { name: text()?, source: text()?, beam: text()? },
            "process" => Self::Process { process: text()?.parse().ok()?, name: text()? },
            "warning" => Self::Warning { code: text()?, message: text()? },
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
