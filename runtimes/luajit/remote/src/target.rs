//! One process with a LuaJIT, as both threads know it.

use std::collections::HashSet;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use vmscope_journal::{Fill, Measure, Priority, WARNING, Writer};
use vmscope_luajit_vm::describe::{Describer, Outlet, Sent, Tracked};
use vmscope_luajit_vm::protocol::{MOST_SOURCE_BYTES, kind};
use vmscope_luajit_vm::structures::{Heap, Layout, Shape, Text};
use vmscope_modules::{Space, open_in};
use vmscope_target::memory::{Cached, Memory, Process, Source};

/// A value that is replaced as a whole, so that no reader waits for long.
#[derive(Default)]
pub struct Latest<T>(Mutex<Arc<T>>);

impl<T> Latest<T> {
    pub fn get(&self) -> Arc<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, value: T) {
        let _old = std::mem::replace(
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner),
            value.into(),
        );
    }
}

pub struct Target {
    pub pid: u32,
    pub journal: Writer,
    pub shape: Shape,
    pub layout: Layout,
    pub space: Latest<Space>,
    pub states: Latest<Vec<Arc<Tracked>>>,
    pub sent: Box<Sent>,
    pub epoch: AtomicU32,
    pub wants_native: bool,
    /// How many of its samples the second thread has yet to send.
    pub backlog: AtomicU32,
    /// The chunk names whose files have been looked for. `None` with `--no-source`.
    pub sources: Option<Mutex<HashSet<Vec<u8>>>>,
}

impl Target {
    /// A fresh view of its memory.
    pub fn memory(&self) -> Cached<Process> {
        Cached::new(Process(self.pid as i32))
    }

    pub fn describer<'a>(&'a self, state: &'a Tracked, source: &'a dyn Source) -> Describer<'a> {
        let (memory, epoch) =
            (Heap { bytes: Memory::of(source), shape: self.shape }, self.epoch.load(Relaxed));
        Describer {
            outlet: self,
            sent: &self.sent,
            epoch,
            layout: &self.layout,
            state,
            memory,
            checked: memory,
        }
    }

    pub fn warn(&self, code: &str, message: &str) {
        self.journal.emit_pair(WARNING, code, message);
    }

    /// The name comes from the process, which must not have us read just any file.
    fn send_source(&self, chunk_name: Text<'_>) -> Option<()> {
        let mut buffer = [0; 1024];
        let name = chunk_name.read(&mut buffer)?;
        let path =
            str::from_utf8(name).ok()?.strip_prefix('@').filter(|path| path.ends_with(".lua"))?;
        self.sources.as_ref()?.lock().ok()?.insert(name.into()).then_some(())?;
        let mut text = Vec::new();
        let file = open_in(self.pid, Path::new(path)).ok()?;
        let resolved = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
        (resolved.extension()? == "lua")
            .then_some(file)?
            .take(MOST_SOURCE_BYTES as u64 + 1)
            .read_to_end(&mut text)
            .ok()?;
        (text.first() != Some(&0x1b))
            .then(|| self.emit(kind::SOURCE, &|out| out.bytes(name).bytes(&text).end()))?
    }
}

impl Outlet for Target {
    fn emit(&self, kind: u16, fill: Fill<'_>) -> Option<()> {
        self.journal.emit(kind, Priority::Event, fill)
    }

    fn emit_sample(&self, _: Measure, kind: u16, fill: Fill<'_>) -> Option<()> {
        self.journal.emit(kind, Priority::Sample, fill)
    }

    fn is_nearly_full(&self) -> bool {
        self.journal.fill() > 0.9
    }

    fn library_of<'b>(&self, address: usize, path: &'b mut [u8]) -> Option<(&'b [u8], usize)> {
        let space = self.space.get();
        let (module, offset) = space.module_at(address)?;
        let path = path.get_mut(..module.path.len())?;
        path.copy_from_slice(module.path.as_bytes());
        Some((path, offset))
    }

    fn symbol_at(&self, address: usize) -> Option<String> {
        let space = self.space.get();
        let (module, inside) = space.module_at(address)?;
        module.symbol_around(inside).filter(|it| it.range.start == inside).map(|it| it.name.clone())
    }

    fn may_allocate(&self) -> bool {
        true
    }

    fn emit_source(&self, chunk_name: Text<'_>) {
        self.send_source(chunk_name);
    }
}
