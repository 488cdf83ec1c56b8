//! What the process of a running node tells about how to reach it.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use vmscope_collect::RuntimeError;

use crate::error;

const EPMD_PORT: &str = "ERL_EPMD_PORT";

pub struct Process {
    pid: u32,
    words: Vec<String>,
    environment: Vec<String>,
}

/// Whatever the executable is called, ERTS names these threads.
pub fn is_emulator(pid: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut names = threads.flat_map(|thread| fs::read_to_string(thread.path().join("comm")));
    names.any(|name| ["beam.smp", "1_scheduler", "erts_sched_1"].contains(&name.trim_end()))
}

impl Process {
    pub fn read(pid: u32) -> Result<Self, RuntimeError> {
        if !is_emulator(pid) {
            let help = "record nodes and other processes apart, and `vmscope merge` the files";
            return Err(error(format!("process {pid} is no BEAM node, and another one is"), help));
        }
        let list = |name| {
            let bytes = fs::read(format!("/proc/{pid}/{name}")).map_err(|cause| {
                let help = "run vmscope as root or as the node's own user, or use --node";
                error(format!("no permission to read process {pid}: {cause}"), help)
            })?;
            Ok(String::from_utf8_lossy(&bytes).split('\0').map(String::from).collect())
        };
        let process = Self { pid, words: list("cmdline")?, environment: list("environ")? };
        let network = |id: &str| fs::read_link(format!("/proc/{id}/ns/net")).ok();
        if network(&pid.to_string()) != network("self") {
            return Err(error(
                format!("the node in process {pid} is in another network namespace"),
                format!("run vmscope in that one: `nsenter --net --uts --target {pid} vmscope …`"),
            ));
        }
        Ok(process)
    }

    /// The words after each use of a flag of `erl`.
    fn flags<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a [String]> {
        let own = self.words.split(|word| word == "-extra").next().unwrap_or_default();
        let places = (0..own.len()).filter(move |place| own[*place] == flag);
        places.filter_map(|place| own[place + 1..].split(|word| word.starts_with('-')).next())
    }

    /// That of a flag with one value. `-setcookie NODE COOKIE` is about another node.
    fn flag<'a>(&'a self, flag: &'a str) -> Option<&'a str> {
        self.flags(flag)
            .find(|it| it.len() == 1 || !it.iter().any(|it| it.contains('@')))?
            .first()
            .map(String::as_str)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.environment.iter().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    /// Its own `erl`, unless that would run another user's code as ours.
    pub fn erl(&self) -> Option<PathBuf> {
        let erl = fs::read_link(format!("/proc/{}/exe", self.pid)).ok()?.with_file_name("erl");
        let is_safe = |path: &Path| {
            owner(path.metadata())
                .is_some_and(|it| it == 0 || Some(it) == owner(fs::metadata("/proc/self")))
        };
        let installation = erl.ancestors().nth(3)?;
        let usual = installation.join("bin/erl");
        let erl = if usual.is_file() { usual } else { erl };
        erl.ancestors().all(is_safe).then_some(erl)
    }

    /// What a relay needs to reach it. The user's own variables come first.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let home = self.flag("-home").or(self.variable("HOME")).unwrap_or_default();
        let in_file = |folder| {
            // The node chooses the path, and must not learn anything about another user's file.
            let path =
                PathBuf::from(format!("/proc/{}/root{home}{folder}/.erlang.cookie", self.pid));
            let file = path.is_file().then(|| fs::File::open(path).ok())??;
            (owner(file.metadata())? == owner(fs::metadata(format!("/proc/{}", self.pid)))?)
                .then_some(())?;
            Some(io::read_to_string(file.take(256)).ok()?.trim_end().to_owned())
        };
        let cookie = self.flag("-setcookie").map(String::from);
        let cookie = cookie.or_else(|| ["", "/.config/erlang"].into_iter().find_map(in_file));
        let port = self.variable(EPMD_PORT).map(String::from);
        let variables = [("ERLANG_COOKIE", cookie), (EPMD_PORT, port)].into_iter();
        let unset = variables.filter(|(name, _)| std::env::var_os(name).is_none());
        unset.filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub fn node_name(&self) -> Result<String, RuntimeError> {
        let given = self.flag("-sname").or(self.flag("-name").filter(|name| name.contains('@')));
        let given = given.filter(|name| !name.starts_with("undefined")).map(String::from);
        self.registered_name().or(given).ok_or_else(|| {
            error(
                format!("the node in process {} runs without distribution, so nothing can connect to it", self.pid),
                "start it with -sname NAME, call net_kernel:start/2 in its shell, or start it under `vmscope record`",
            )
        })
    }

    /// RabbitMQ and others start distribution themselves, so the command does not tell. epmd knows
    /// the port, and the node says its whole name at the start of a handshake.
    fn registered_name(&self) -> Option<String> {
        const NAMES_REQUEST: &[u8] = b"n";
        /// Those that OTP 25 and later demand, for a hidden node.
        const CAPABILITIES: u64 = 0x4_07df_7fbc;
        const OUR_NAME: &[u8] = b"vmscope@localhost";
        let epmd = self.variable(EPMD_PORT).map_or(Some(4369), |port| port.parse().ok())?;
        let mut listing = Vec::new();
        ask(epmd, NAMES_REQUEST).ok()?.read_to_end(&mut listing).ok()?;
        let (listing, own) = (String::from_utf8_lossy(listing.get(4..)?), self.listening_ports());
        let mut ports = listing.lines().filter_map(|line| line.rsplit(' ').next()?.parse().ok());
        let length = (OUR_NAME.len() as u16).to_be_bytes();
        let greeting = [b"N", &CAPABILITIES.to_be_bytes()[..], &[0, 0, 0, 1], &length, OUR_NAME];
        let mut node = ask(ports.find(|port| own.contains(port))?, &greeting.concat()).ok()?;
        let [_status, challenge] = [(); 2].map(|()| packet(&mut node));
        // A tag, flags, a number, a creation and a length come first.
        String::from_utf8(challenge.ok()?.get(19..)?.into()).ok()
    }

    fn listening_ports(&self) -> Vec<u16> {
        const LISTENING: &str = "0A";
        let files = fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten().flatten();
        let files = Vec::from_iter(files.flat_map(|file| fs::read_link(file.path())));
        let tables =
            ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/{}/net/{it}", self.pid)));
        let port = |line: &str| {
            let fields = Vec::from_iter(line.split_whitespace());
            let is_own = |inode| files.contains(&format!("socket:[{inode}]").into());
            (*fields.get(3)? == LISTENING && is_own(fields.get(9)?)).then_some(())?;
            u16::from_str_radix(fields[1].rsplit(':').next()?, 16).ok()
        };
        tables.iter().flatten().flat_map(|table| table.lines()).filter_map(port).collect()
    }
}

#[cfg(unix)]
pub fn owner(metadata: io::Result<fs::Metadata>) -> Option<u32> {
    Some(std::os::unix::fs::MetadataExt::uid(&metadata.ok()?))
}

#[cfg(not(unix))]
pub fn owner(_: io::Result<fs::Metadata>) -> Option<u32> {
    None
}

fn ask(port: u16, request: &[u8]) -> io::Result<TcpStream> {
    const PATIENCE: Duration = Duration::from_secs(2);
    let mut stream = TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(&[&(request.len() as u16).to_be_bytes(), request].concat())?;
    Ok(stream)
}

fn packet(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let mut bytes = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut bytes).map(|()| bytes)
}
