//! The local `erl` that runs `vmscope_relay`, and the packets that pass its standard streams.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use vmscope_collect::{JournalId, JournalOrigin, RuntimeError};
use vmscope_journal::Cursor;

use crate::erl::Erl;
use crate::{FOLDER, cookie, error};

const FLAGS: &str = "+Bi -nocookie -kernel logger_level none net_setuptime 3";
/// The relay's first packet.
const GREETING: &[u8] = b"\0\0\0\x0dvmscope relay";
/// Anything longer is not a packet, but something that `erl` has printed.
const LONGEST_PACKET: usize = 1 << 28;
const QUEUED_PACKETS: usize = 16;

pub enum Event {
    /// A node has begun to record. The epoch is the node's time when it said so.
    Opened(JournalId, JournalOrigin),
    /// So have all the others.
    Started,
    Records(JournalId, Vec<u8>),
    Closed(JournalId),
    Warning {
        code: String,
        message: String,
    },
    Failed(RuntimeError),
    /// The relay has exited.
    Ended,
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Order {
    Pause = b'P',
    Go = b'G',
    Stop = b'Q',
}

/// Dropping it closes the connections, at which each node cleans up by itself.
pub struct Relay {
    child: Child,
    events: Receiver<Event>,
    /// Each gives what `erl` has printed on one of its streams, once that has closed.
    readers: Vec<JoinHandle<Vec<u8>>>,
}

impl Relay {
    pub fn start(erl: &Erl, files: &Path, request: &str) -> Result<Self, RuntimeError> {
        let mut child = command(erl, files).spawn().map_err(|cause| {
            error(format!("cannot start {erl}: {cause}"), "put a working erl first on PATH")
        })?;
        let (sender, events) = sync_channel(QUEUED_PACKETS);
        let output = child.stdout.take().map(BufReader::new).map(|mut stream| {
            thread::spawn(move || {
                let printed = read_to_greeting(&mut stream);
                let mut events = std::iter::from_fn(|| parse(&read_packet(&mut stream).ok()?));
                let _ = events.try_for_each(|event| sender.send(event));
                printed
            })
        });
        let errors = child.stderr.take().map(|mut stream| {
            thread::spawn(move || {
                let mut printed = Vec::new();
                let _ = stream.read_to_end(&mut printed);
                printed
            })
        });
        let mut relay = Self { child, events, readers: output.into_iter().chain(errors).collect() };
        relay.send(request.as_bytes());
        Ok(relay)
    }

    /// What `erl` has printed. For after [`Event::Ended`].
    pub fn last_words(&mut self) -> String {
        let _ = self.child.kill();
        let printed: Vec<u8> =
            self.readers.drain(..).flat_map(JoinHandle::join).flatten().collect();
        crate::erl::quotation(&printed)
    }

    pub fn order(&mut self, order: Order) {
        self.send(&[order as u8]);
    }

    fn send(&mut self, packet: &[u8]) {
        if let Some(stream) = &mut self.child.stdin {
            // A relay that has gone shows in its events.
            let _ = stream.write_all(&[&(packet.len() as u32).to_be_bytes(), packet].concat());
        }
    }

    pub fn next(&self, patience: Duration) -> Option<Event> {
        match self.events.recv_timeout(patience) {
            Ok(event) => Some(event),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Event::Ended),
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn command(erl: &Erl, files: &Path) -> Command {
    let mut command = erl.run(&files.join(FOLDER), "vmscope_relay");
    command.args(FLAGS.split_whitespace());
    if let Some(cookie) = erl.cookie().filter(|_| std::env::var_os("RELEASE_COOKIE").is_none()) {
        command.env("RELEASE_COOKIE", cookie);
    }
    // The flags may choose TLS or another epmd, which the relay needs too.
    for variable in ["ERL_AFLAGS", "ERL_FLAGS", "ERL_ZFLAGS"] {
        let (flags, cookie) = cookie::take_from_flags(&std::env::var(variable).unwrap_or_default());
        command.env(variable, flags);
        if let Some(cookie) = cookie.filter(|_| std::env::var_os("ERLANG_COOKIE").is_none()) {
            command.env("ERLANG_COOKIE", cookie);
        }
    }
    // Ctrl-C is for vmscope, which still needs the relay to collect the rest.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Gives what came before it, or all if it never comes.
fn read_to_greeting(stream: &mut impl BufRead) -> Vec<u8> {
    let mut printed = Vec::new();
    for byte in stream.bytes().map_while(Result::ok) {
        printed.push(byte);
        if let Some(before) = printed.strip_suffix(GREETING) {
            return before.to_vec();
        }
    }
    printed
}

fn read_packet(stream: &mut BufReader<ChildStdout>) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > LONGEST_PACKET {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut packet = vec![0; length];
    stream.read_exact(&mut packet).map(|()| packet)
}

fn parse(packet: &[u8]) -> Option<Event> {
    let mut from = Cursor(packet);
    let two_texts = |from: Cursor<'_>| {
        let text = String::from_utf8_lossy(from.0);
        text.split_once('\0').map(|(first, second)| (first.to_owned(), second.to_owned()))
    };
    Some(match from.u8()? {
        b'O' => {
            let (journal, epoch_ns, pid) = (JournalId(from.u64()?), from.u64()?, from.u32()?);
            let (node, host) = two_texts(from)?;
            let command = vec![node];
            Event::Opened(
                journal,
                JournalOrigin { host, pid, command, epoch_ns, ..Default::default() },
            )
        }
        b'S' => Event::Started,
        b'R' => Event::Records(JournalId(from.u64()?), from.0.to_vec()),
        b'C' => Event::Closed(JournalId(from.u64()?)),
        b'W' => two_texts(from).map(|(code, message)| Event::Warning { code, message })?,
        b'E' => two_texts(from).map(|(message, help)| Event::Failed(error(message, help)))?,
        _ => return None,
    })
}
