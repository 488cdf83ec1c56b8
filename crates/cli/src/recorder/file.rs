//! One recording on its way to disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::{NamedTempFile, TempPath};
use vmscope_model::{Builder, Fact};
use vmscope_recording::{Writer, private_file};

use super::busyness::Busyness;
use crate::error::{Help, fail};

pub struct RecordingFile {
    pub path: PathBuf,
    writer: Writer<File>,
    /// Deletes the file unless [`RecordingFile::commit`] is called.
    provisional: Option<TempPath>,
    /// The old file that it takes the place of then.
    replaces: Option<PathBuf>,
    busyness: Busyness,
}

impl RecordingFile {
    /// Writes the header at once, which shows whether there is room.
    pub fn create(path: &Path, force: bool) -> anyhow::Result<Self> {
        match Self::open(path, force) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => fail(
                format!("{} already exists", path.display()),
                "add --force to replace it, or choose another name with -o",
            ),
            result => result
                .with_context(|| format!("cannot write {}", path.display()))
                .help("choose another place with -o"),
        }
    }

    fn open(path: &Path, force: bool) -> io::Result<Self> {
        let (file, provisional, replaces) = match fs::metadata(path) {
            // A device or a pipe has nothing to lose.
            Ok(found) if !found.is_file() => (private_file().open(path)?, None, None),
            Ok(_) if force => {
                let old = path.canonicalize()?;
                let (file, new) = NamedTempFile::new_in(old.parent().unwrap_or(&old))?.into_parts();
                (file, Some(new), Some(old))
            }
            _ => {
                let file = private_file().create_new(true).open(path)?;
                (file, Some(TempPath::try_from_path(path)?), None)
            }
        };
        let (path, writer) = (path.to_owned(), Writer::new(file)?);
        Ok(Self { path, writer, provisional, replaces, busyness: Busyness::default() })
    }

    /// Makes it stay, now that it has something to hold.
    pub fn commit(&mut self) -> anyhow::Result<()> {
        let result = match (self.provisional.take(), &self.replaces) {
            (Some(new), Some(old)) => new.persist(old),
            (Some(new), None) => new.keep().map(drop),
            (None, _) => Ok(()),
        };
        self.check(result.map_err(Into::into))
    }

    pub fn append(&mut self, facts: Vec<Fact>) -> anyhow::Result<()> {
        facts.iter().for_each(|fact| self.busyness.add(fact));
        let result = self.writer.append(facts);
        self.check(result)
    }

    pub fn take_bodies(&mut self, builder: &mut Builder) -> anyhow::Result<()> {
        let result = self.writer.take_bodies(builder);
        self.check(result)
    }

    pub fn finish(mut self) -> anyhow::Result<PathBuf> {
        self.commit()?;
        let warning = self.busyness.warning().map(Fact::Warning);
        self.append(warning.into_iter().chain([Fact::End]).collect())?;
        Ok(self.path)
    }

    fn check(&self, result: io::Result<()>) -> anyhow::Result<()> {
        // As text, since a closed pipe does count as an error here.
        (result.map_err(|error| anyhow::anyhow!("{error}")))
            .with_context(|| format!("recording stopped: cannot write {}", self.path.display()))
            .help("what was written before still opens. Make room, or choose another disk with -o")
    }
}
