//! A chunk's names, and its source text.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use vmscope_model::SourceId;

use super::prototype::Placed;

const MOST_SOURCE_BYTES: u64 = 4 << 20;

pub struct Chunk {
    /// For reports.
    pub name: String,
    /// For the VM's own listings.
    pub vm_name: String,
    pub text: Option<String>,
    /// Where to look if there is no text, as for cached bytecode.
    file: Option<PathBuf>,
    pub source: OnceLock<(SourceId, Option<String>)>,
}

/// Diffs match functions by this, also between releases, so its hash must never change.
fn label(kind: &str, content: &[u8]) -> String {
    format!("[{kind} {:06x}]", crc32fast::hash(content) >> 8)
}

impl Chunk {
    pub fn new(raw_name: &[u8], text: &[u8], first: &Placed, folder: Option<&Path>) -> Self {
        const LONGEST_SHOWN_NAME: usize = 40;
        let whole = String::from_utf8_lossy(raw_name);
        let stripped = first.prototype.is_stripped();
        let mut text = (!text.is_empty()).then(|| String::from_utf8_lossy(text).into_owned());
        let name = match whole.strip_prefix(['@', '=']) {
            _ if first.prototype.is_builtin() => whole.to_string(),
            Some(name) if name != "?" => name.into(),
            _ if stripped => {
                let mut code = raw_name.to_vec();
                first.prototype.fingerprint(|bytes| code.extend(bytes));
                label("bytecode", &code)
            }
            // A name that is no more than a word was given to the chunk; it is not its text.
            _ if whole.len() <= LONGEST_SHOWN_NAME && !whole.contains([' ', '\n', '(', '=']) => {
                whole.to_string()
            }
            _ => {
                text = text.or(folder.map(|_| whole.to_string()));
                label("string", raw_name)
            }
        };
        let vm_name = match (whole.strip_prefix('@'), whole.strip_prefix('=')) {
            _ if first.prototype.is_builtin() => format!("builtin:{whole}"),
            (Some(path), _) => path.rsplit(['/', '\\']).next().unwrap_or(path).into(),
            _ if raw_name.len() > LONGEST_SHOWN_NAME => {
                vmscope_luajit_agent::raw::pointer_text(first.address)
            }
            (_, Some(name)) => name.into(),
            _ if folder.is_none() => name.clone(),
            _ => format!("\"{whole}\""),
        };
        // The name comes from the recorded process, which must not have us read just any file.
        let is_lua_file = whole.starts_with('@') && whole.ends_with(".lua") && !stripped;
        let file = folder.filter(|_| is_lua_file).map(|folder| folder.join(&name));
        Self { name, vm_name, text, file, source: OnceLock::new() }
    }

    pub fn read_file(&self) -> Option<String> {
        let path = self.file.as_ref()?;
        let is_plain =
            |path: &PathBuf| path.is_file() && path.extension().is_some_and(|end| end == "lua");
        let mut bytes = Vec::new();
        let file = std::fs::File::open(path.canonicalize().ok().filter(is_plain)?).ok()?;
        file.take(MOST_SOURCE_BYTES).read_to_end(&mut bytes).ok()?;
        (bytes.first() != Some(&0x1b)).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[test]
fn a_label_has_the_start_of_a_crc_32() {
    assert_eq!(label("string", b"123456789"), "[string cbf439]");
}
