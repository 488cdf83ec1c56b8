//! Writing a result to a file or to standard output.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use same_file::Handle;
use vmscope_formats::buffered;
use vmscope_recording::{is_recording, private_file};

use super::file::{first_bytes, is_standard_stream};
use super::progress::Progress;
use crate::error::{Help, fail};

/// Who may read a new file, as far as the umask allows.
#[derive(Clone, Copy)]
pub enum Readers {
    Anyone = 0o666,
    /// For what holds source text.
    Owner = 0o600,
}

/// Writes to the file, or else to standard output. It never replaces a recording or one of
/// `inputs`, and replaces any other file only once the new one is whole.
pub fn write_to(
    output: Option<&Path>,
    inputs: &[&Path],
    readers: Readers,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let Some(path) = output.filter(|path| !is_standard_stream(path)) else {
        return buffered(&mut io::stdout().lock(), Box::new(write))
            .context("cannot write to standard output");
    };
    if path.is_file() && File::open(path).and_then(first_bytes).is_ok_and(|it| is_recording(&it)) {
        let message = format!("{} is a recording, and would be lost", path.display());
        return fail(message, "give -o another name");
    }
    if inputs.iter().any(|input| is_same_file(input, path)) {
        let message = format!("{} is the input, and would be lost", path.display());
        return fail(message, "give -o another name");
    }
    replace(path, readers, write)
}

/// Under any name or link. Only plain files are opened, since opening a pipe may block.
fn is_same_file(input: &Path, output: &Path) -> bool {
    let open = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let input = if is_standard_stream(input) { Handle::stdin().ok() } else { open(input) };
    input.is_some() && input == open(output)
}

pub fn replace(
    path: &Path,
    readers: Readers,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let written = match fs::symlink_metadata(path) {
        // A link, a pipe or a device must stay what it is.
        Ok(old) if !old.is_file() => {
            let mut options = match readers {
                Readers::Anyone => File::options(),
                Readers::Owner => private_file(),
            };
            let file = options.write(true).create(true).truncate(true).open(path);
            file.and_then(|mut file| buffered(&mut file, Box::new(write)))
        }
        old => {
            let _progress = Progress::start("Writing", None);
            let mut builder = tempfile::Builder::new();
            if let Some(permissions) = permissions(old.ok(), readers as u32) {
                builder.permissions(permissions);
            }
            let folder = path.parent().filter(|folder| *folder != Path::new(""));
            let folder = folder.unwrap_or(Path::new("."));
            // The temporary name would only confuse an error's reader.
            let plain = |error: io::Error| match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => {
                    io::Error::other(format!("there is no folder {}", folder.display()))
                }
                kind => kind.into(),
            };
            builder.tempfile_in(folder).map_err(plain).and_then(|file| {
                buffered(&mut file.as_file(), Box::new(write))?;
                file.persist(path).map(drop).map_err(|error| error.error)
            })
        }
    };
    written
        .with_context(|| format!("cannot write {}", path.display()))
        .help("give -o a file in a folder that exists, that you can write to, and that has room")
}

/// No more open than the file that is replaced.
#[cfg(unix)]
fn permissions(old: Option<fs::Metadata>, mode: u32) -> Option<fs::Permissions> {
    use std::os::unix::fs::PermissionsExt;
    Some(fs::Permissions::from_mode(old.map_or(mode, |old| old.permissions().mode() & mode)))
}

#[cfg(not(unix))]
fn permissions(_old: Option<fs::Metadata>, _mode: u32) -> Option<fs::Permissions> {
    None
}
