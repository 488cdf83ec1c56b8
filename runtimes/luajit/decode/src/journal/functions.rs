//! What the addresses and numbers of one process stand for.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use vmscope_collect::Definition;
use vmscope_journal::Cursor;
use vmscope_luajit_vm::protocol::{self, Callable, FunctionWord, NONE};
use vmscope_luajit_vm::raw::{Bytecode, prototype_header_bytes};
use vmscope_model::*;

use crate::code::{Library, LuaFunction, Sources, callee_name};
use crate::vocabulary::{Vocabulary, familiar_name};

const MOST_CACHED: usize = 1 << 14;

pub struct Functions {
    pub vocabulary: Arc<Vocabulary>,
    /// A dead prototype stays until another takes some of its memory.
    prototypes: BTreeMap<u64, Arc<LuaFunction>>,
    natives: FxHashMap<u64, Native>,
    /// Emptied whenever an address changes its meaning.
    ids: FxHashMap<FunctionWord, FunctionId>,
    /// The built-in through which every FFI call goes.
    foreign_call: Option<u8>,
}

struct Native {
    /// The name under which a library has published it.
    name: Option<String>,
    code: u64,
    /// Its library and offset, which tell it from others that have no name.
    place: String,
}

fn end_of(vocabulary: &Vocabulary, address: u64, function: &LuaFunction) -> u64 {
    address.saturating_add(
        prototype_header_bytes(vocabulary.is_gc64) + 4 * function.prototype.code.len() as u64,
    )
}

impl Functions {
    pub fn new(vocabulary: Arc<Vocabulary>) -> Self {
        let foreign_call = vocabulary.builtin_id("ffi.meta.__call");
        let (prototypes, natives, ids) = Default::default();
        Self { vocabulary, prototypes, natives, ids, foreign_call }
    }

    pub fn load(
        &mut self,
        record: Cursor<'_>,
        library: &mut Library,
        sources: Option<&Sources>,
    ) -> Option<()> {
        for (address, function) in library.load(record, &self.vocabulary.bytecode, sources)? {
            while let Some((&old, _)) =
                (self.prototypes.range(..end_of(&self.vocabulary, address, &function)).next_back())
                    .filter(|(old, dead)| end_of(&self.vocabulary, **old, dead) > address)
            {
                self.prototypes.remove(&old);
                self.ids.remove(&FunctionWord(old));
            }
            self.ids.remove(&FunctionWord(address));
            self.prototypes.insert(address, function);
        }
        Some(())
    }

    pub fn name_native(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (identity, code, offset) = (record.u64()?, record.u64()?, record.u64()?);
        let path = super::read_text(&mut record)?;
        let library = path.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or("program");
        let keys = std::iter::from_fn(|| super::read_text(&mut record));
        let keys: Vec<_> =
            keys.filter(|key| !["_G", "_LOADED", "__index"].contains(&key.as_str())).collect();
        // One loader often serves many modules.
        let name = keys.first().is_some_and(|first| first != "_PRELOAD").then(|| keys.join("."));
        self.natives
            .insert(identity, Native { name, code, place: format!("{library}+{offset:#x}") });
        self.ids.remove(&FunctionWord::pack(Callable::Native(identity)));
        Some(())
    }

    /// For a function that has no name of its own.
    fn tell_apart(&self, function: FunctionWord, name: &str) -> String {
        match function.unpack() {
            Some(Callable::Native(identity)) if self.natives.contains_key(&identity) => {
                format!("{name} ({})", self.natives[&identity].place)
            }
            _ => name.into(),
        }
    }

    pub fn resolver<'a>(
        &'a mut self,
        library: &'a mut Library,
        out: &'a mut Builder,
    ) -> Resolver<'a> {
        Resolver { known: self, library, out }
    }

    pub fn held(&self, held: &mut Vec<Definition>) {
        held.extend(self.ids.values().copied().map(Definition::from));
    }
}

/// Defines functions as they are asked for.
pub struct Resolver<'a> {
    known: &'a mut Functions,
    library: &'a mut Library,
    pub out: &'a mut Builder,
}

impl Resolver<'_> {
    pub fn vocabulary(&self) -> Arc<Vocabulary> {
        self.known.vocabulary.clone()
    }

    pub fn lua(&self, function: FunctionWord) -> Option<&Arc<LuaFunction>> {
        self.known.prototypes.get(&function.0)
    }

    pub fn protected_call(&self) -> Option<FunctionWord> {
        self.known
            .vocabulary
            .builtin_id("pcall")
            .map(|id| FunctionWord::pack(Callable::Builtin(id)))
    }

    /// An instruction's opcode, and where it jumps to.
    pub fn instruction(
        &self,
        function: FunctionWord,
        pc: u32,
    ) -> Option<(&'static str, Option<u32>)> {
        let instruction = self.lua(function)?.prototype.instruction(pc)?;
        let opcode = self.known.vocabulary.bytecode.get(instruction.opcode());
        Some((opcode.name.as_str(), (opcode.operands[2] == b'j').then(|| instruction.target(pc))))
    }

    pub fn loading(&mut self, file: &str) -> FunctionId {
        self.library.loading(file, self.out)
    }

    /// That of a built-in as the VM spells it, or of a C function that has been published.
    pub fn native_name(&self, function: FunctionWord) -> Option<String> {
        match function.unpack()? {
            Callable::Builtin(id) => Some(self.known.vocabulary.builtin(id)),
            Callable::Native(identity) => self.known.natives.get(&identity)?.name.clone(),
            Callable::Lua(_) => None,
        }
    }

    pub fn marker(&mut self, name: &str) -> FunctionId {
        self.library.other(Function::named(name, FunctionKind::Marker), self.out)
    }

    #[inline]
    pub fn id(&mut self, function: FunctionWord) -> FunctionId {
        match self.known.ids.get(&function) {
            Some(id) => *id,
            None => self.define(function),
        }
    }

    pub fn mark_traced(&mut self, function: FunctionWord) {
        if let Some(lua) = self.known.prototypes.get(&function.0) {
            self.library.id(lua, &self.known.vocabulary.bytecode, self.out);
            lua.mark_traced(self.out);
        }
    }

    fn define(&mut self, function: FunctionWord) -> FunctionId {
        let known = &mut *self.known;
        let mut other = |name: String, vm_name: String, kind| {
            self.library
                .other(Function { vm_name: Some(vm_name), ..Function::named(name, kind) }, self.out)
        };
        let id = match (function.unpack(), known.prototypes.get(&function.0)) {
            (Some(Callable::Builtin(id)), _) => {
                let name = known.vocabulary.builtin(id);
                other(familiar_name(&name), name, FunctionKind::Builtin)
            }
            (Some(Callable::Native(identity)), _) => {
                let native = known.natives.get(&identity);
                let name = native.and_then(|native| native.name.clone());
                other(
                    name.unwrap_or_else(|| known.tell_apart(function, "C function")),
                    format!("C:{:x}", native.map_or(identity, |native| native.code)),
                    FunctionKind::Native,
                )
            }
            (_, Some(lua)) => self.library.id(lua, &known.vocabulary.bytecode, self.out),
            // Its definition was lost to a full journal.
            _ => return self.marker("[unknown function]"),
        };
        if known.ids.len() >= MOST_CACHED {
            known.ids.clear();
        }
        known.ids.insert(function, id);
        id
    }

    /// An FFI call, or a C function that no library has published.
    pub fn is_nameless(&self, function: FunctionWord) -> bool {
        match function.unpack() {
            Some(Callable::Builtin(id)) => Some(id) == self.known.foreign_call,
            Some(Callable::Native(identity)) => {
                self.known.natives.get(&identity).is_none_or(|native| native.name.is_none())
            }
            _ => false,
        }
    }

    pub fn callee_name(&self, caller: FunctionWord, pc: u32) -> Option<String> {
        callee_name(&self.lua(caller)?.prototype, &self.known.vocabulary.bytecode, pc)
    }

    /// Like `id`, but a function that has no name of its own takes it from this call.
    pub fn called_from(
        &mut self,
        function: FunctionWord,
        caller: Option<(FunctionWord, u32)>,
    ) -> FunctionId {
        let called_as = |this: &Self| caller.and_then(|(caller, pc)| this.callee_name(caller, pc));
        if let Some(name) = self.is_nameless(function).then(|| called_as(self)).flatten() {
            let name = self.known.tell_apart(function, &name);
            return self.library.other(Function::named(name, FunctionKind::Native), self.out);
        }
        let id = self.id(function);
        if let Some(lua) = self.known.prototypes.get(&function.0) {
            let name = || {
                let (caller, pc) = caller?;
                callee_name(
                    &self.known.prototypes.get(&caller.0)?.prototype,
                    &self.known.vocabulary.bytecode,
                    pc,
                )
            };
            lua.name_after_call(name, self.out);
        }
        id
    }

    pub fn place(&mut self, function: FunctionWord, pc: u32) -> Place {
        let has_code = matches!(function.unpack(), Some(Callable::Lua(_)));
        Place { function: self.id(function), pc: Some(pc).filter(|pc| has_code && *pc != NONE) }
    }

    /// The function and pc of the bytecode at an address.
    pub fn locate(&self, address: u64) -> Option<(FunctionWord, u32)> {
        let (start, function) = self.known.prototypes.range(..=address).next_back()?;
        let offset =
            (address - start).checked_sub(prototype_header_bytes(self.known.vocabulary.is_gc64))?;
        (address < end_of(&self.known.vocabulary, *start, function))
            .then_some((FunctionWord(*start), (offset / 4) as u32))
    }

    pub fn steps(&mut self, recorded: &[protocol::Step]) -> Vec<Step> {
        let vocabulary = self.vocabulary();
        let mut steps = Vec::with_capacity(recorded.len());
        for run in recorded.chunk_by(|one, next| one.function == next.function) {
            let function = self.id(run[0].function);
            let prototype = self.lua(run[0].function).map(|lua| &lua.prototype);
            steps.extend(run.iter().map(|step| {
                let (original, seen) = (
                    prototype.and_then(|code| code.instruction(step.pc)),
                    Bytecode(step.instruction),
                );
                let patched = original.is_some_and(|original| original != seen);
                Step {
                    place: Place { function, pc: original.map(|_| step.pc) },
                    depth: step.depth,
                    patch: patched.then(|| {
                        (vocabulary.bytecode.get(seen.opcode()).name, [seen.a().into(), seen.d()])
                    }),
                }
            }));
        }
        steps
    }
}
