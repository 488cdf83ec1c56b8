//! How a journal gets from an agent to `record`: one message on a Unix socket, with the file attached.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, *};
use vmscope_target::cancellation::Uncancellable;
use vmscope_target::proc;
use vmscope_target::sandbox::Permission;

use crate::shared::{self, check};
use crate::{Control, Endpoint, Reader, Settings, Writer};

/// The message is the secret, the runtime, a pid or 0, and the command's words, each ended by a zero byte.
const MESSAGE_BYTES: usize = 16 << 10;
const ATTACHMENT_BYTES: usize = rustix::cmsg_space!(ScmRights(1));
/// In the place of the runtime, where a reason follows and no journal is attached.
const REFUSAL: &str = "refusal";
/// How long a connection may stay silent.
const PATIENCE: Duration = Duration::from_secs(10);

const SOCKET_FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn new_socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SOCKET_FLAGS, None)?)
}

fn connect(name: &str) -> io::Result<OwnedFd> {
    let socket = new_socket()?;
    net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    Ok(socket)
}

/// Not rustix's, which cannot hold the pid 0 of a peer in another namespace.
fn peer(socket: &OwnedFd) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    // SAFETY: `peer` is valid for `length` bytes.
    check(unsafe {
        libc::getsockopt(socket.as_raw_fd(), level, option, (&raw mut peer).cast(), &mut length)
    })?;
    Ok(peer)
}

/// Whether the listener is `record`, and not a stranger who has taken its name after it.
fn is_trusted(listener: libc::ucred, endpoint: &Endpoint) -> bool {
    /// What a user namespace calls every user that it does not map.
    const UNMAPPED_USER: u32 = 65534;
    // SAFETY: geteuid cannot fail.
    let is_our_user = listener.uid == unsafe { libc::geteuid() } && listener.uid != UNMAPPED_USER;
    // Inside a user namespace the listener has another id. It adopts orphans, so it is an ancestor.
    listener.uid == endpoint.user
        || if listener.pid == 0 { is_our_user } else { proc::is_ancestor(listener.pid as u32) }
}

/// A connection to `record`. Nothing about it allocates.
struct Connection<'a> {
    socket: OwnedFd,
    secret: &'a str,
    listener: libc::pid_t,
}

impl<'a> Connection<'a> {
    fn new(settings: &'a Settings) -> io::Result<Self> {
        let endpoint = settings.endpoint.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        let socket = connect(&endpoint.socket)?;
        let listener = peer(&socket)?;
        if !is_trusted(listener, endpoint) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(Self { socket, secret: &endpoint.secret, listener: listener.pid })
    }

    /// `subject` is the process that the journal is about, if that is another.
    fn hand_in(self, runtime: &str, subject: Option<u32>, journal: &File) -> io::Result<()> {
        let mut text = [0; MESSAGE_BYTES];
        let mut rest = &mut text[..];
        write!(rest, "{}\0{runtime}\0{}\0", self.secret, subject.unwrap_or(0))?;
        let unused = rest.len();
        let command = match subject {
            Some(pid) => File::open(format!("/proc/{pid}/cmdline"))?.read(rest)?,
            None => proc::read(c"/proc/self/cmdline", rest).len(),
        };
        let length = MESSAGE_BYTES - unused + command;
        let (files, mut room) = ([journal.as_fd()], [MaybeUninit::uninit(); ATTACHMENT_BYTES]);
        let mut attachment = SendAncillaryBuffer::new(&mut room);
        attachment.push(SendAncillaryMessage::ScmRights(&files));
        let parts = [IoSlice::new(&text[..length])];
        Ok(net::sendmsg(&self.socket, &parts, &mut attachment, SendFlags::NOSIGNAL).map(drop)?)
    }
}

/// A child may have put itself in a sandbox by the time that it needs a journal.
static RECONNECTING: Permission = Permission::new(|| {
    let _ = connect("");
    let _ = shared::create_file(0, Control::Off);
});

fn first_control(settings: &Settings) -> Control {
    if settings.paused { Control::Paused } else { Control::On }
}

impl Writer {
    /// Makes a journal for this process and hands it to `record`, without waiting for it.
    pub fn connect(settings: &Settings, runtime: &str) -> io::Result<Self> {
        Self::connect_about(None, settings, runtime)
    }

    /// As [`Writer::connect`], for the journal of another process that is read from outside.
    pub fn connect_about(
        subject: Option<u32>,
        settings: &Settings,
        runtime: &str,
    ) -> io::Result<Self> {
        let _guard = Uncancellable::begin();
        let connection = Connection::new(settings)?;
        let (writer, file) = shared::create(connection.listener, first_control(settings))?;
        connection.hand_in(runtime, subject, &file)?;
        RECONNECTING.note_survival();
        Ok(writer)
    }

    /// Puts a journal of this process's own in the place of the one that a fork has left it with.
    /// If that fails, the writer is off. Safe in a signal handler.
    ///
    /// # Safety
    /// The writer came from [`Writer::connect`], and no record of it is being written.
    pub unsafe fn reconnect(&self, settings: &Settings, runtime: &str) {
        let _guard = Uncancellable::begin();
        let (ring, control) = (&self.end.ring, self.control());
        let hand_in = || {
            let connection = Connection::new(settings)?;
            self.end.peer.set_pid(connection.listener);
            let file = shared::create_file(ring.capacity(), control)?;
            connection.hand_in(runtime, None, &file).map(|()| file)
        };
        let is_wanted = control != Control::Off && RECONNECTING.is_safe_to_try();
        // SAFETY: by this function's contract.
        unsafe { shared::replace(ring, is_wanted.then(hand_in).and_then(Result::ok)) }
    }
}

/// Tells `record` why this process cannot be recorded.
pub fn refuse(settings: &Settings, reason: &str) -> io::Result<()> {
    let Connection { socket, secret, .. } = Connection::new(settings)?;
    let text = format!("{secret}\0{REFUSAL}\0{reason}");
    Ok(net::send(&socket, text.as_bytes(), SendFlags::NOSIGNAL).map(drop)?)
}

/// Why a process cannot be recorded, and who says so.
#[derive(Debug)]
pub struct Refusal {
    pub pid: u32,
    pub reason: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.reason.fmt(formatter)
    }
}

impl std::error::Error for Refusal {}

/// A journal that has been handed in.
pub struct Arrival {
    pub reader: Reader,
    pub runtime: String,
    pub pid: u32,
    pub is_from_outside: bool,
    pub command: Vec<String>,
}

/// Takes journals from agents.
pub struct Listener {
    socket: OwnedFd,
    endpoint: Endpoint,
    connected: Vec<(OwnedFd, Instant)>,
}

impl Listener {
    pub fn new() -> io::Result<Self> {
        let mut random = [0; 32];
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let endpoint = Endpoint {
            socket: format!("vmscope-{}", hex(&random[..16])),
            secret: hex(&random[16..]),
            // SAFETY: geteuid cannot fail.
            user: unsafe { libc::geteuid() },
        };
        let socket = new_socket()?;
        net::bind(&socket, &SocketAddrUnix::new_abstract_name(endpoint.socket.as_bytes())?)?;
        net::listen(&socket, i32::MAX)?;
        Ok(Self { socket, endpoint, connected: Vec::new() })
    }

    /// For [`Settings::endpoint`].
    pub fn endpoint(&self) -> Endpoint {
        self.endpoint.clone()
    }

    /// The journals handed in since the last call, in order. Never blocks.
    /// An error stands for a journal of ours that could not be opened or
    /// for a [`Refusal`]. Strangers are ignored.
    pub fn accept(&mut self) -> Vec<io::Result<Arrival>> {
        // Each takes a descriptor, so a backlog is worked off over several calls.
        const MOST_AT_ONCE: usize = 128;
        // An `accept` that finds nobody has still made a socket, which costs far more than asking.
        let mut listener = [PollFd::new(&self.socket, PollFlags::IN)];
        let is_called = poll(&mut listener, Some(&Timespec::default())) != Ok(0);
        while is_called && self.connected.len() < MOST_AT_ONCE {
            let Ok(accepted) = net::accept_with(&self.socket, SOCKET_FLAGS) else { break };
            self.connected.push((accepted, Instant::now()));
        }
        let mut arrivals = Vec::new();
        self.connected.retain(|(socket, since)| match receive(socket, &self.endpoint.secret) {
            Ok(None) => false,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => since.elapsed() < PATIENCE,
            result => {
                arrivals.extend(result.transpose());
                false
            }
        });
        arrivals
    }
}

fn receive(socket: &OwnedFd, secret: &str) -> io::Result<Option<Arrival>> {
    let mut text = vec![0; MESSAGE_BYTES];
    let mut room = [MaybeUninit::uninit(); ATTACHMENT_BYTES];
    let (mut attachment, flags) = (RecvAncillaryBuffer::new(&mut room), RecvFlags::CMSG_CLOEXEC);
    let length =
        net::recvmsg(socket, &mut [IoSliceMut::new(&mut text)], &mut attachment, flags)?.bytes;
    let file = attachment.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next().map(File::from),
        _ => None,
    });
    let text = String::from_utf8_lossy(&text[..length]);
    // A title is padded to the length of the command that it is written over.
    let mut words = text.trim_end_matches(['\0', ' ']).split('\0').map(str::to_owned);
    if words.next().as_deref() != Some(secret) {
        return Ok(None);
    }
    let runtime = words.next().unwrap_or_default();
    if runtime == REFUSAL {
        let refusal =
            Refusal { pid: peer(socket)?.pid as u32, reason: words.next().unwrap_or_default() };
        return Err(io::Error::new(io::ErrorKind::Unsupported, refusal));
    }
    let subject = words.next().and_then(|pid| pid.parse().ok()).filter(|pid| *pid != 0);
    Ok(Some(Arrival {
        reader: shared::open(file.ok_or_else(|| io::Error::from_raw_os_error(libc::EMFILE))?)?,
        runtime,
        pid: subject.unwrap_or(peer(socket)?.pid as u32),
        is_from_outside: subject.is_some(),
        command: words.collect(),
    }))
}
