//! What the command line needs to know about a VM.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use vmscope_model::{Builder, Dialect, Profile};

use crate::{Decoder, Definition, Launch, Request, Tuner};

/// One family of VMs. It implements only what it offers.
pub trait Runtime: Sync {
    /// The name that its agent gives a journal, and [`Process::runtime`](vmscope_model::Process).
    fn name(&self) -> &'static str;

    /// What it can record, for messages: `LuaJIT 2.1`.
    fn title(&self) -> &'static str;

    /// `None` where the VM writes recordings of its own, through the SDK.
    fn decoder(&self) -> Option<Box<dyn Decoder>> {
        None
    }

    fn dialect(&self) -> Option<&'static dyn Dialect> {
        None
    }

    /// `None` for a VM that has no settings to try.
    fn tuner(&self) -> Option<&'static dyn Tuner> {
        None
    }

    /// The option of `record` that shows where such a VM waits, for messages.
    fn waiting_option(&self) -> Option<&'static str> {
        None
    }

    /// Arranges for the agent to get into every such VM that the command starts. It is called
    /// for any command, so what it sets must be harmless to other programs.
    fn prepare(&self, _launch: &mut Launch<'_>) -> Result<(), RuntimeError> {
        Ok(())
    }

    /// The program that runs this file, if it is a script in the VM's language.
    fn interpreter(&self, _script: &OsStr, _launch: &mut Launch<'_>) -> Option<OsString> {
        None
    }

    /// Blanks out the secrets in a command line, before a recording stores it.
    fn redact(&self, _command: &mut [String]) {}

    /// Why this executable was not recorded, if it is one that people mistake for the VM.
    fn explain_absence(&self, _program: &Path) -> Option<String> {
        None
    }

    /// Whether this process is one for [`Runtime::attach`].
    fn is_node(&self, _pid: u32) -> bool {
        false
    }

    /// Starts to record running nodes. `None` for a VM that has no such thing.
    fn attach(&self, _nodes: &Nodes<'_>) -> Option<Result<Box<dyn Attachment>, RuntimeError>> {
        None
    }

    /// Records running processes from outside until they end, in a process that does nothing else.
    /// `None` for a VM that cannot be read so.
    fn follow(&self, _job: &Following<'_>) -> Option<Result<(), RuntimeError>> {
        None
    }

    /// Says what holds the memory of running nodes: for each, a process with one `Inventory` of
    /// the metric `retained`, and a `heap` gauge. `None` for a VM that has no nodes.
    fn heap_of_nodes(
        &self,
        _nodes: &Nodes<'_>,
        _out: &mut Builder,
    ) -> Option<Result<(), RuntimeError>> {
        None
    }

    /// The same for running processes and their descendants. `None` for a VM that cannot be read
    /// from outside.
    fn heap_of_processes(
        &self,
        _pids: &[u32],
        _request: &Request,
        _out: &mut Builder,
    ) -> Option<Result<(), RuntimeError>> {
        None
    }

    fn drop_in(&self) -> Option<DropIn> {
        None
    }

    /// Formats that only this runtime can write.
    fn exports(&self) -> &'static [Export] {
        &[]
    }
}

/// What `vmscope install NAME DIR` writes: everything in the bundled folder called `name`.
#[derive(Clone, Copy)]
pub struct DropIn {
    pub name: &'static str,
    /// Tells the user how to make the local VM find the files in this folder. It may add to them.
    pub usage: fn(&Path) -> String,
}

#[derive(Clone, Copy)]
pub struct Export {
    /// The word after `export -f`.
    pub name: &'static str,
    pub about: &'static str,
    pub write: fn(&Profile, &mut dyn io::Write) -> io::Result<()>,
}

/// The processes to record, with their descendants.
pub struct Following<'a> {
    pub pids: &'a [u32],
    /// Only the descendants count that the agent has not entered, and there may be none.
    pub is_fallback: bool,
    /// Whether a process is another runtime's. The fallback does not search its memory.
    pub is_other_vm: fn(u32) -> bool,
    /// Where to hand in the journals.
    pub settings: &'a vmscope_journal::Settings,
    /// To be called once each of the processes, or a descendant, is being recorded.
    pub on_ready: &'a dyn Fn(),
    pub is_over: &'a dyn Fn() -> bool,
}

/// The running nodes to record.
pub struct Nodes<'a> {
    pub names: &'a [String],
    /// Of nodes on this machine.
    pub pids: &'a [u32],
    /// Also the nodes that these are connected to.
    pub cluster: bool,
    pub request: &'a Request,
    /// Where the bundled files are unpacked.
    pub files: &'a Path,
}

/// A recording of nodes, under way. Its times count from the return of [`Runtime::attach`].
pub trait Attachment {
    /// Decodes what has arrived, without blocking. False once nothing more will come.
    fn drain(&mut self, out: &mut Builder) -> Result<bool, RuntimeError>;

    /// Passes on what it has been adding up. Called before each chunk is written.
    fn flush(&mut self, _out: &mut Builder) {}

    /// As [`Decoder::held`].
    fn held(&self) -> Option<Vec<Definition>> {
        None
    }

    fn set_paused(&mut self, paused: bool);

    /// Leaves the nodes as they were, and decodes the rest.
    fn detach(self: Box<Self>, out: &mut Builder) -> Result<(), RuntimeError>;
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct RuntimeError {
    /// What failed, and why.
    pub message: String,
    /// What to do about it.
    pub help: String,
}

/// A line for a shell.
pub fn export(variable: &str, value: &str) -> String {
    format!("export {variable}={}", shlex::try_quote(value).unwrap_or_default())
}
