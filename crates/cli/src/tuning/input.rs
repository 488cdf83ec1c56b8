//! Gives every run the same standard input.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::process::Stdio;

use tempfile::NamedTempFile;

pub enum Input {
    /// For a terminal, since nobody would type the same thing fifty times.
    Nothing,
    /// With the position at which it was handed to us.
    File(File, u64),
    /// What the first run was offered. A pipe may never end, so it is not read ahead.
    Copy(NamedTempFile),
}

impl Input {
    /// Also gives the input of the first run.
    pub fn take() -> io::Result<(Self, Stdio)> {
        let mut source = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = source.metadata()?.file_type();
        if kind.is_fifo() || kind.is_socket() {
            let (copy, (reader, writer)) = (NamedTempFile::new()?, io::pipe()?);
            let file = copy.reopen()?;
            std::thread::Builder::new().spawn(move || pass_on(source, file, writer))?;
            return Ok((Self::Copy(copy), reader.into()));
        }
        let start = source.stream_position().ok().filter(|_| kind.is_file());
        let input = start.map_or(Self::Nothing, |start| Self::File(source, start));
        let first = input.again()?;
        Ok((input, first))
    }

    pub fn again(&self) -> io::Result<Stdio> {
        Ok(match self {
            Self::Nothing => Stdio::null(),
            Self::File(file, start) => {
                let mut file = file.try_clone()?;
                file.seek(SeekFrom::Start(*start))?;
                file.into()
            }
            Self::Copy(copy) => File::open(copy)?.into(),
        })
    }
}

fn pass_on(mut source: File, mut copy: File, mut command: io::PipeWriter) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let bytes = match source.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
            Ok(count) => &buffer[..count],
        };
        if let Err(cause) = copy.write_all(bytes) {
            return crate::error::warn(format!("the input is cut short in every run: {cause}"));
        }
        if command.write_all(bytes).is_err() {
            return;
        }
    }
}
