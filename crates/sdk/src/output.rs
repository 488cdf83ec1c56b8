//! Writing recordings, and keeping the one in `VMSCOPE_OUTPUT_DIR` up to date.

use std::path::{self, Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{env, fs, io, process};

use vmscope_model::Profile;
use vmscope_recording::{private_file, write_profile};

pub(crate) const OUTPUT_VARIABLE: &str = "VMSCOPE_OUTPUT_DIR";

/// Updates that can wait take at most this part of the run's time, after a first allowance.
const BUDGET_DIVISOR: u32 = 50;
const FIRST_ALLOWANCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    Now,
    WithinBudget,
}

pub(crate) struct Output {
    path: PathBuf,
    pid: u32,
    started: Instant,
    /// The time spent on updates. Holding it keeps them in order.
    spent: Mutex<Duration>,
}

impl Output {
    pub fn from_env() -> Option<Self> {
        static PROFILERS: AtomicU32 = AtomicU32::new(0);
        // The program may change its working folder later.
        let folder = path::absolute(env::var_os(OUTPUT_VARIABLE)?).ok()?;
        let (pid, number) = (process::id(), PROFILERS.fetch_add(1, Ordering::Relaxed));
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        let path = folder.join(format!("{now}-{pid}-{number}.vmscope"));
        Some(Self { path, pid, started: Instant::now(), spent: Mutex::default() })
    }

    /// A forked child has a copy of its parent's counts, and of its locks.
    pub fn is_inherited(&self) -> bool {
        self.pid != process::id()
    }

    pub fn update(&self, urgency: Urgency, profile: impl FnOnce() -> Option<Profile>) {
        if self.is_inherited() {
            return;
        }
        let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let budget = FIRST_ALLOWANCE + (now - self.started) / BUDGET_DIVISOR;
        if urgency == Urgency::Now || *spent < budget {
            // The VM comes first: it goes on if the folder is gone or the disk is full.
            let _ = profile().map(|profile| write(&self.path, profile));
            *spent += now.elapsed();
        }
    }
}

/// A reader, or a crash, finds the old file or the new one, but never a part of one.
pub(crate) fn write(path: &Path, profile: Profile) -> io::Result<()> {
    static WRITES: AtomicU32 = AtomicU32::new(0);
    let write_to = |path: &Path| {
        write_profile(private_file().create(true).truncate(true).open(path)?, profile)
    };
    if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
        // Renaming would replace a link, a pipe or a device with a plain file.
        return write_to(path);
    }
    let mut partial = path.as_os_str().to_owned();
    partial.push(format!(".{}-{}.part", process::id(), WRITES.fetch_add(1, Ordering::Relaxed)));
    let written = write_to(partial.as_ref()).and_then(|()| fs::rename(&partial, path));
    written.inspect_err(|_| drop(fs::remove_file(&partial)))
}

#[cfg(unix)]
#[test]
fn a_recording_is_for_its_owner_alone() {
    use std::os::unix::fs::MetadataExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.vmscope");
    write(&path, Profile::default()).unwrap();
    assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
}
