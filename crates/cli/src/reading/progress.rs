//! A line on the terminal while work takes long.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const QUIET_FOR: Duration = Duration::from_secs(1);
const REDRAWN_EVERY: Duration = Duration::from_millis(200);
const LINE_WIDTH: usize = 40;

/// Shown until it is dropped.
pub struct Progress {
    done_bytes: Arc<AtomicU64>,
    painter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    pub fn none() -> Self {
        Self { done_bytes: Arc::default(), painter: None }
    }

    pub fn start(work: &'static str, total_bytes: Option<u64>) -> Self {
        let mut progress = Self::none();
        if !io::stderr().is_terminal() {
            return progress;
        }
        let done_bytes = progress.done_bytes.clone();
        let (running, stopped) = mpsc::channel();
        let paint = move || {
            let (started, mut wait) = (Instant::now(), QUIET_FOR);
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let done = done_bytes.load(Ordering::Relaxed);
                let line = match total_bytes.and_then(|total| (100 * done).checked_div(total)) {
                    Some(percent) => format!("{work}: {}%", percent.min(100)),
                    None => format!("{work}: {} s", started.elapsed().as_secs()),
                };
                let _ = write!(io::stderr(), "\r{line:LINE_WIDTH$}\r");
                wait = REDRAWN_EVERY;
            }
            if wait != QUIET_FOR {
                let _ = write!(io::stderr(), "{:LINE_WIDTH$}\r", "");
            }
        };
        progress.painter = thread::Builder::new().spawn(paint).ok().map(|thread| (running, thread));
        progress
    }

    /// Counts what is read from the input as done.
    pub fn counting(&self, input: impl Read) -> impl Read {
        Counting { input, done_bytes: &self.done_bytes }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.painter.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

struct Counting<'a, R> {
    input: R,
    done_bytes: &'a AtomicU64,
}

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.done_bytes.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
