//! Holds back what the program writes to the terminal while the view is on it.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::process::{Command, Stdio};

use rustix::fs::OFlags;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes};

/// Enough for the lines that the view shows.
const TAIL_BYTES: usize = 4096;

/// The program gets a pseudo-terminal, so that it buffers and colours as it would have.
pub struct Output {
    terminal: File,
    master: File,
    /// For standard output and standard error, where they are the terminal.
    streams: [Option<Stdio>; 2],
    /// Kept open, or reading would fail whenever the program has it closed.
    _slave: File,
    spool: Option<File>,
    /// What follows the spool, if the disk has no room for it.
    overflow: Vec<u8>,
    tail: Vec<u8>,
}

impl Output {
    pub fn new(terminal: &File) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK)?;
        let slave = File::from(pty::ioctl_tiocgptpeer(&master, flags)?);
        termios::tcsetwinsize(&slave, termios::tcgetwinsize(terminal)?)?;
        // The real terminal will translate the line ends.
        let mut modes = termios::tcgetattr(&slave)?;
        modes.output_modes.remove(OutputModes::OPOST);
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let stream = |is_terminal: bool| is_terminal.then(|| slave.try_clone().map(Stdio::from));
        let streams = [
            stream(io::stdout().is_terminal()).transpose()?,
            stream(io::stderr().is_terminal()).transpose()?,
        ];
        Ok(Self {
            terminal: terminal.try_clone()?,
            master: master.into(),
            streams,
            _slave: slave,
            spool: tempfile::tempfile().ok(),
            overflow: Vec::new(),
            tail: Vec::new(),
        })
    }

    /// Streams that are not the terminal stay as they are.
    pub fn attach(&mut self, command: &mut Command) {
        let [stdout, stderr] = std::mem::take(&mut self.streams);
        command.stdout(stdout.unwrap_or_else(Stdio::inherit));
        command.stderr(stderr.unwrap_or_else(Stdio::inherit));
        if io::stdin().is_terminal() {
            // The keys are the view's.
            command.stdin(Stdio::null());
        }
    }

    fn read(&mut self) -> Vec<u8> {
        const MOST_AT_ONCE: u64 = 1 << 20;
        let mut bytes = Vec::new();
        let _would_block = (&self.master).take(MOST_AT_ONCE).read_to_end(&mut bytes);
        bytes
    }

    pub fn hold(&mut self) {
        let bytes = self.read();
        let spool = self.spool.as_mut().filter(|_| self.overflow.is_empty() && !bytes.is_empty());
        let spooled = spool.and_then(|spool| spool.write(&bytes).ok()).unwrap_or(0);
        self.overflow.extend(&bytes[spooled..]);
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    /// The last lines, without their escape sequences.
    pub fn tail(&self) -> Vec<String> {
        let text = String::from_utf8_lossy(&self.tail);
        // A progress bar's latest state follows its last carriage return.
        let visible = text.lines().map(|line| line.rsplit('\r').find(|part| !part.is_empty()));
        visible.map(|line| anstream::adapter::strip_str(line.unwrap_or("")).to_string()).collect()
    }

    /// Writes all that was held back to the terminal.
    pub fn replay(&mut self) {
        if let Some(mut spool) = self.spool.take() {
            let _ = spool.rewind().and_then(|()| io::copy(&mut spool, &mut self.terminal));
        }
        let _ = self.terminal.write_all(&std::mem::take(&mut self.overflow));
    }

    /// Passes on what has come since.
    pub fn relay(&mut self) {
        let bytes = self.read();
        let _ = self.terminal.write_all(&bytes);
    }
}
