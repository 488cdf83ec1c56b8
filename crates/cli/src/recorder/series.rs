//! The files of one run of `record`: their names, and which of them stay.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use vmscope_pyroscope::{Destination, Patience, Pusher};

use super::file::RecordingFile;
use crate::error::{self, fail};
use crate::options::Options;
use crate::session::inbox;
use crate::target::Target;

#[derive(Default)]
pub struct Series {
    /// The name of the first file, if the user has chosen it.
    chosen: Option<PathBuf>,
    force: bool,
    /// What comes before the date in other names.
    prefix: PathBuf,
    /// The last date in a name, and how many names have had it.
    dated: (String, u32),
    keep: Option<usize>,
    /// Oldest first, if there is a limit.
    kept: VecDeque<PathBuf>,
    pusher: Option<Pusher>,
    pub last: Option<PathBuf>,
}

impl Series {
    pub fn new(args: &Options) -> anyhow::Result<Self> {
        let Target { command, node, pid, .. } = &args.target;
        let subject = subject_name(command, node, pid);
        let single = Self::single(args.output.as_deref(), args.force, &subject)?;
        Ok(Self {
            chosen: single.chosen.filter(|_| args.every.is_none()),
            keep: args.keep.map(|keep| keep as usize),
            pusher: args.push.as_deref().map(|url| start_pusher(url, args)).transpose()?,
            ..single
        })
    }

    /// For one file, which stays. Without an `output`, its name starts with `subject`.
    pub fn single(output: Option<&Path>, force: bool, subject: &str) -> anyhow::Result<Self> {
        let is_folder = |path: &Path| path.is_dir() || path.as_os_str().as_bytes().ends_with(b"/");
        let (chosen, prefix) = match output {
            Some(path) if path == Path::new("-") => {
                return fail("standard output belongs to the program", "give -o a file's name");
            }
            Some(folder) if is_folder(folder) => (None, folder.join(subject)),
            Some(path) if path.extension().is_some_and(|extension| extension == "vmscope") => {
                (Some(path.to_owned()), path.with_extension(""))
            }
            Some(path) => (Some(path.to_owned()), path.to_owned()),
            None => (None, subject.into()),
        };
        Ok(Self { chosen, force, prefix, ..Self::default() })
    }

    pub fn create(&mut self) -> anyhow::Result<RecordingFile> {
        if let Some(path) = self.chosen.as_deref().filter(|_| self.last.is_none()) {
            return RecordingFile::create(path, self.force);
        }
        let date = chrono::Local::now().format("%Y%m%d-%H%M%S").to_string();
        if self.dated.0 != date || self.last.is_none() {
            self.dated = (date, 0);
        }
        loop {
            let (date, count) = &mut self.dated;
            *count += 1;
            let mut name = self.prefix.clone().into_os_string();
            // An underscore sorts after the dot, so that names stay in the order of time.
            name.push(match count {
                1 => format!("-{date}.vmscope"),
                nth => format!("-{date}_{nth}.vmscope"),
            });
            match RecordingFile::create(name.as_ref(), false) {
                Err(_) if fs::symlink_metadata(&name).is_ok() => {}
                result => return result,
            }
        }
    }

    /// Every recording that is finished passes through here.
    pub fn finish(&mut self, file: RecordingFile) -> anyhow::Result<&Path> {
        let path = file.finish()?;
        if path.is_file()
            && let Err(cause) = inbox::copy_to_enclosing(&path)
        {
            error::warn(format!("the enclosing recording misses this one's processes: {cause}"));
        }
        if let Some(pusher) = &self.pusher {
            pusher.send(&path);
        }
        self.kept.extend(self.keep.map(|_| path.clone()));
        self.delete_old();
        Ok(self.last.insert(path))
    }

    fn delete_old(&mut self) {
        let mut old = self.keep.map_or(0, |keep| self.kept.len().saturating_sub(keep));
        self.kept.retain(|path| {
            let goes = old > 0 && !self.pusher.as_ref().is_some_and(|it| it.is_undelivered(path));
            old = old.saturating_sub(1);
            if goes {
                let _already_gone = fs::remove_file(path);
            }
            !goes
        });
    }

    /// Gives the last pushes a few seconds, and tells of those that failed.
    pub fn close(&mut self) {
        let undelivered = self.pusher.as_ref().map(Pusher::finish).unwrap_or_default();
        self.delete_old();
        match undelivered.as_slice() {
            [] => {}
            [only] => error::warn(format!(
                "{} was not pushed, and stays on disk for `vmscope push`",
                only.display()
            )),
            [first, ..] => error::warn(format!(
                "{} recordings were not pushed, and stay on disk for `vmscope push`; the first is {}",
                undelivered.len(),
                first.display()
            )),
        }
    }
}

fn start_pusher(url: &str, args: &Options) -> anyhow::Result<Pusher> {
    Destination::new(url, &args.label, |name| std::env::var(name).ok())
        .and_then(|destination| Pusher::start(destination, Patience::default(), error::warn))
        .context("cannot use --push")
}

/// The script if the command has one, else the program, the node or the process.
pub fn subject_name(command: &[OsString], nodes: &[String], pids: &[u32]) -> String {
    const LONGEST: usize = 64;
    let words = || command.iter().map(Path::new);
    let script = words().nth(1).filter(|word| word.is_file());
    let program = script.or(words().next()).and_then(Path::file_stem);
    let node = nodes.first().and_then(|node| node.split('@').next());
    let process = pids.first().map(|pid| {
        let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        format!("{}-{pid}", name.trim_end()).into()
    });
    let name = program.map(|name| name.to_string_lossy()).or(node.map(Into::into)).or(process);
    let plain = |character: char| character.is_alphanumeric() || "_-.".contains(character);
    let name = name.unwrap_or_default().replace(|character| !plain(character), "_");
    match name.trim_start_matches(['-', '.']) {
        "" => "recording".into(),
        name => name.chars().take(LONGEST).collect(),
    }
}
