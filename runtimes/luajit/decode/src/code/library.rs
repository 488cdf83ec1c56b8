//! The functions and sources of a recording. Equal code is one function, in whichever process
//! and however often it was loaded.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_collect::Definition;
use vmscope_journal::Cursor;
use vmscope_luajit_vm::protocol::{CAPTURE_CHUNK, ZONE_CHUNK};
use vmscope_model::*;

use super::chunk::{Chunk, Sources};
use super::instructions;
use super::naming::{Scope, module_name, name_in_line, with_module};
use super::prototype::{Placed, Prototype};
use crate::vocabulary::bytecode::Opcodes;

/// At least this many functions are remembered after their last process has let go of them.
const REMEMBERED: usize = 8192;
const MOST_INDEXED: usize = 4096;
const LOADING: &str = "[loading]";
const ANONYMOUS: &str = "anonymous";

pub struct LuaFunction {
    pub prototype: Prototype,
    chunk: Arc<Chunk>,
    name: Option<String>,
    id: OnceLock<FunctionId>,
    /// It still has no better name than `anonymous`.
    nameless: AtomicBool,
    marked_jit_off: AtomicBool,
    marked_traced: AtomicBool,
}

#[derive(Default)]
pub struct Library {
    functions: FxHashMap<u64, Weak<LuaFunction>>,
    /// Keeps a daemon's functions between its first process's end and its children's start.
    recent: [Vec<Arc<LuaFunction>>; 2],
    sources: FxHashMap<u64, SourceId>,
    /// By both names, since C functions that have none of their own differ by address.
    others: FxHashMap<(String, Option<String>), FunctionId>,
}

fn digest(value: impl Hash) -> DefaultHasher {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher
}

impl Library {
    /// Reads a `CODE` record. `sources` is `None` if no source may be kept.
    pub fn load(
        &mut self,
        mut record: Cursor<'_>,
        opcodes: &Opcodes,
        sources: Option<&Sources>,
    ) -> Option<Vec<(u64, Arc<LuaFunction>)>> {
        let (chunk_name, text) = (record.bytes()?, record.bytes()?);
        let mut family = Vec::new();
        while !record.is_empty() {
            family.push(Prototype::read(&mut record, opcodes.funcf)?);
        }
        let chunk = Arc::new(Chunk::new(chunk_name, text, &family, sources)?);
        let names = name_family(&family, opcodes, &chunk);
        let named = digest((chunk_name, opcodes.funcf));
        let share = |(Placed { address, prototype, .. }, name): (Placed, Option<String>)| {
            let mut hasher = named.clone();
            prototype.fingerprint(|bytes| hasher.write(bytes));
            let known = self.functions.entry(hasher.finish()).or_default();
            let function = known.upgrade().unwrap_or_else(|| {
                let (id, chunk) = (OnceLock::new(), chunk.clone());
                let [nameless, marked_jit_off, marked_traced] = [false; 3].map(AtomicBool::new);
                let function = Arc::new(LuaFunction {
                    prototype,
                    chunk,
                    name,
                    id,
                    nameless,
                    marked_jit_off,
                    marked_traced,
                });
                *known = Arc::downgrade(&function);
                self.recent[0].push(function.clone());
                function
            });
            (address, function)
        };
        let functions = family.into_iter().zip(names).map(share).collect();
        if self.recent[0].len() >= REMEMBERED.max(self.functions.len() / 4) {
            self.recent = [Vec::new(), std::mem::take(&mut self.recent[0])];
            self.prune_index();
        }
        Some(functions)
    }

    fn prune_index(&mut self) {
        self.functions.retain(|_, function| function.strong_count() > 0);
        // Removed entries leave marks, which would in time make the table double.
        self.functions.shrink_to_fit();
    }

    /// Those that are alive now are remembered after their death, as new ones are.
    pub fn forget_dead(&mut self) {
        self.recent = Default::default();
        self.prune_index();
        self.recent[1] = self.functions.values().filter_map(Weak::upgrade).collect();
        let in_use = self.recent[1].iter().filter_map(|function| function.chunk.source.get());
        let in_use = FxHashSet::from_iter(in_use.map(|(id, _)| *id));
        self.sources.retain(|_, id| in_use.contains(id));
    }

    /// Defines the function when it is first needed.
    #[inline]
    pub fn id(
        &mut self,
        function: &LuaFunction,
        opcodes: &Opcodes,
        out: &mut Builder,
    ) -> FunctionId {
        *function.id.get_or_init(|| self.define(function, opcodes, out))
    }

    fn define(
        &mut self,
        function: &LuaFunction,
        opcodes: &Opcodes,
        out: &mut Builder,
    ) -> FunctionId {
        let LuaFunction { prototype, chunk, .. } = function;
        let code = instructions::list(prototype, opcodes, &chunk.vm_name);
        let vm_name = Some(chunk.vm_name.clone());
        if prototype.is_builtin() {
            let library = match chunk.name.as_str() {
                "deg" | "rad" => "math",
                "len" => "string",
                _ => "table",
            };
            let name = format!("{library}.{}", chunk.name);
            return out.function(Function {
                code,
                vm_name,
                ..Function::named(name, FunctionKind::Builtin)
            });
        }
        if let Some((zone, _)) = function.span() {
            return out.function(Function {
                code,
                vm_name,
                ..Function::named(zone, FunctionKind::Marker)
            });
        }
        let (source, _) = chunk.source.get_or_init(|| self.define_source(chunk, out));
        let (first, name) = (prototype.first_line, function.own_name());
        function.nameless.store(name.is_none(), Relaxed);
        let last = first.saturating_add(prototype.line_count).max(1);
        out.function(Function {
            source: Some(*source),
            lines: (!prototype.is_stripped()).then_some(Lines { first: first.max(1), last }),
            code,
            vm_name,
            ..Function::named(name.as_deref().unwrap_or(ANONYMOUS), FunctionKind::Script)
        })
    }

    fn define_source(&mut self, chunk: &Chunk, out: &mut Builder) -> (SourceId, Option<String>) {
        let from_file = chunk.look_for_text(out);
        let text = chunk.text.as_ref().or(from_file.as_ref());
        if self.sources.len() >= MOST_INDEXED {
            self.sources.clear();
        }
        let known = self.sources.entry(digest((&chunk.name, text)).finish());
        (
            *known.or_insert_with(|| {
                out.source(Source { name: chunk.name.clone(), text: text.cloned() })
            }),
            from_file,
        )
    }

    /// A built-in, a C function or a marker.
    pub fn other(&mut self, function: Function, out: &mut Builder) -> FunctionId {
        if self.others.len() >= MOST_INDEXED {
            self.others.clear();
        }
        *self
            .others
            .entry((function.name.clone(), function.vm_name.clone()))
            .or_insert_with(|| out.function(function))
    }

    /// Stands for the parser's work on a file.
    pub fn loading(&mut self, file: &str, out: &mut Builder) -> FunctionId {
        let key = (LOADING.to_owned(), Some(file.to_owned()));
        self.others.get(&key).copied().unwrap_or_else(|| {
            let source = Some(out.source(Source { name: file.into(), text: None }));
            self.other(
                Function {
                    source,
                    vm_name: key.1,
                    ..Function::named(LOADING, FunctionKind::Script)
                },
                out,
            )
        })
    }

    pub fn held(&self, held: &mut Vec<Definition>) {
        for function in self.functions.values().filter_map(Weak::upgrade) {
            held.extend(function.id.get().copied().map(Definition::from));
            held.extend(function.chunk.source.get().map(|(id, _)| Definition::from(*id)));
        }
        held.extend(self.sources.values().copied().map(Definition::from));
        held.extend(self.others.values().copied().map(Definition::from));
    }
}

impl LuaFunction {
    /// For one that stands for a span: its name, and whether it wraps a captured function.
    pub fn span(&self) -> Option<(&str, bool)> {
        let named = |prefix, is_wrapper| Some((self.chunk.name.strip_prefix(prefix)?, is_wrapper));
        named(ZONE_CHUNK, false).or_else(|| named(CAPTURE_CHUNK, true))
    }

    /// From the code that has made it or, where that is gone, from its first line.
    pub fn own_name(&self) -> Option<String> {
        let Self { prototype, chunk, .. } = self;
        self.name.clone().or_else(|| {
            let text = chunk.text.as_ref().or_else(|| chunk.source.get()?.1.as_ref())?;
            let line = text.lines().nth(prototype.first_line.checked_sub(1)? as usize)?;
            let parameters =
                (0..prototype.parameters).filter_map(|slot| prototype.variable(slot, 1));
            Some(with_module(
                name_in_line(line, &Vec::from_iter(parameters))?,
                module_name(&chunk.name),
            ))
        })
    }

    /// A function that its definition did not name is named after the first call that does.
    pub fn name_after_call(&self, callee: impl FnOnce() -> Option<String>, out: &mut Builder) {
        if let Some(id) = self.id.get().filter(|_| self.nameless.load(Relaxed))
            && let Some(name) = callee()
        {
            self.nameless.store(false, Relaxed);
            out.push(Fact::Rename(*id, name));
        }
    }

    pub fn mark_jit_off(&self, out: &mut Builder) {
        self.mark_once(&self.marked_jit_off, "jit-off", out);
    }

    pub fn mark_traced(&self, out: &mut Builder) {
        self.mark_once(&self.marked_traced, Function::TRACED, out);
    }

    fn mark_once(&self, is_marked: &AtomicBool, mark: &str, out: &mut Builder) {
        if let Some(id) = self.id.get().filter(|_| !is_marked.swap(true, Relaxed)) {
            out.push(Fact::Mark(*id, mark.into()));
        }
    }
}

/// Parents come before their children.
fn name_family(family: &[Placed], opcodes: &Opcodes, chunk: &Chunk) -> Vec<Option<String>> {
    let positions: FxHashMap<u64, usize> =
        family.iter().map(|member| member.address).zip(0..).collect();
    let mut names = vec![None; family.len()];
    let first = &family[0].prototype;
    // Stripped code has no lines, but a main chunk still takes nothing other than `...`.
    let takes_only_varargs = first.parameters == 0 && first.code[0].opcode() != opcodes.funcf;
    if first.first_line == 0 && takes_only_varargs {
        names[0] = Some("main chunk".to_owned());
    }
    for (parent, Placed { prototype, children, .. }) in family.iter().enumerate() {
        let scope = Scope { prototype, opcodes, module: module_name(&chunk.name) };
        let own_name = names[parent].clone().unwrap_or_else(|| ANONYMOUS.into());
        let own_name = own_name.trim_start_matches("closure of ");
        for (pc, instruction) in (0..).zip(&prototype.code).filter(|_| !children.is_empty()) {
            let child = (opcodes.get(instruction.opcode()).operands[2] == b'f')
                .then(|| {
                    children.binary_search_by_key(&instruction.d().into(), |(index, _)| *index).ok()
                })
                .and_then(|found| positions.get(&children[found?].1));
            if let Some(&child) = child {
                names[child] = scope.child_name(pc, &family[child].prototype, own_name);
            }
        }
    }
    names
}
