//! The program's own words for keys, variables and types. No other text gets out of the heap.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use vmscope_journal::Cursor;
use vmscope_luajit_vm::describe::{type_bytes, type_name};
use vmscope_luajit_vm::structures::*;
use vmscope_luajit_vm::variables::{Variable, read_variables};

use crate::paths::{Label, Paths, Role};
use crate::vm::Vm;

/// Shorter than a session's token or a UUID.
pub const LONGEST_KEY_BYTES: usize = 31;
const LONGEST_FILE_BYTES: usize = 1024;
const MOST_REMEMBERED: usize = 1 << 16;

#[derive(Clone)]
pub struct Names<'a> {
    vm: Vm<'a>,
    keeps_keys: bool,
    /// By the prototype and the upvalue's index.
    upvalues: FxHashMap<(usize, usize), Label>,
    /// By the prototype and its pc, for each slot.
    locals: FxHashMap<(usize, Option<u32>), Rc<[Label]>>,
    c_types: FxHashMap<u16, (Label, usize)>,
    /// By their metatable.
    userdata: FxHashMap<usize, Label>,
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

/// As the program would index a table with it.
pub fn indexing(key: &str) -> String {
    if is_identifier(key) { format!(".{key}") } else { format!("[{key:?}]") }
}

pub fn global(key: &str) -> String {
    if is_identifier(key) { format!("global {key}") } else { format!("_G{}", indexing(key)) }
}

fn is_alive(variable: &Variable, pc: u32) -> bool {
    (variable.start..variable.end).contains(&pc)
}

/// For each slot, the variable that has it, unless several do in turn.
fn sole_variables(all: &[Variable]) -> Vec<Option<&Variable>> {
    let (mut slots, mut alive) = (Vec::new(), Vec::<&Variable>::new());
    for variable in all {
        alive.retain(|earlier| is_alive(earlier, variable.start));
        match slots.get_mut(alive.len()) {
            Some(shared) => *shared = None,
            None => slots.push(Some(variable)),
        }
        alive.push(variable);
    }
    slots
}

impl<'a> Names<'a> {
    pub fn new(vm: Vm<'a>, keeps_keys: bool, paths: &mut Paths) -> Self {
        let (upvalues, locals, c_types, userdata) = Default::default();
        let mut names = Self { vm, keeps_keys, upvalues, locals, c_types, userdata };
        // `luaL_newmetatable` files a metatable in the registry under the name of its type.
        let [_, nodes] = vm.table(vm.registry).parts().unwrap_or_default();
        for (key, value) in vm.entries(nodes).take(MOST_REMEMBERED) {
            if let Some((name, table)) = names.key(key).zip(value.object(object::TABLE)) {
                names
                    .userdata
                    .insert(table, paths.label(Role::Type, format!("userdata {name}"), None));
            }
        }
        names
    }

    pub fn key(&self, key: Value) -> Option<&'a str> {
        self.longer_key(key, LONGEST_KEY_BYTES)
    }

    /// For the names of modules.
    pub fn longer_key(&self, key: Value, most_bytes: usize) -> Option<&'a str> {
        let bytes =
            self.vm.text(key.object(object::STRING).filter(|_| self.keeps_keys)?, most_bytes)?;
        str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control))
    }

    pub fn userdata(&self, metatable: usize) -> Label {
        self.userdata.get(&metatable).copied().unwrap_or(Label::USERDATA)
    }

    /// Also gives the type's size.
    pub fn c_type(&mut self, id: u16, paths: &mut Paths) -> (Label, usize) {
        let (layout, global) = (self.vm.layout, self.vm.global());
        *self.c_types.entry(id).or_insert_with(|| {
            let label = |name| paths.label(Role::Type, format!("cdata<{name}>"), None);
            let label = type_name(layout, global, id).map_or(Label::CDATA, label);
            (label, type_bytes(layout, global, id).unwrap_or(0))
        })
    }

    /// Its place is the start of the function that has it.
    pub fn upvalue(&mut self, prototype: Prototype<'_>, index: usize, paths: &mut Paths) -> Label {
        if let Some(label) = self.upvalues.get(&(prototype.address, index)) {
            return *label;
        }
        let name = || {
            let all = self.vm.image.slice(prototype.upvalue_names()?..prototype.variables()?);
            all.split(|byte| *byte == 0).nth(index).filter(|name| !name.is_empty())
        };
        let name = name().map_or((index + 1).to_string().into(), String::from_utf8_lossy);
        let label = paths.label(Role::Other, format!("upvalue {name}"), self.place(prototype, 0));
        if self.upvalues.len() >= MOST_REMEMBERED {
            self.upvalues.clear();
        }
        *self.upvalues.entry((prototype.address, index)).or_insert(label)
    }

    /// The variable in each slot of a frame. Without a pc, it is known where a slot has only one.
    pub fn locals(
        &mut self,
        prototype: Prototype<'_>,
        pc: Option<u32>,
        paths: &mut Paths,
    ) -> Rc<[Label]> {
        if let Some(labels) = self.locals.get(&(prototype.address, pc)) {
            return labels.clone();
        }
        let end = prototype.address + prototype.bytes().unwrap_or(0) as usize;
        let all =
            read_variables(Cursor(self.vm.image.slice(prototype.variables().unwrap_or(0)..end)));
        let alive = match pc {
            Some(pc) => all.iter().filter(|it| is_alive(it, pc)).map(Some).collect(),
            None => sole_variables(&all),
        };
        let labels = Rc::from_iter(alive.into_iter().map(|variable| match variable {
            Some(Variable { name, start, .. }) if !name.is_empty() => {
                let place = self.place(prototype, start.saturating_sub(1));
                paths.label(Role::Other, format!("local {name}"), place)
            }
            _ => Label::TEMPORARY,
        }));
        if self.locals.len() >= MOST_REMEMBERED {
            self.locals.clear();
        }
        self.locals.entry((prototype.address, pc)).or_insert(labels).clone()
    }

    /// `None` for a chunk that has its text in the place of a name.
    fn place(&self, prototype: Prototype<'_>, pc: u32) -> Option<(String, u32)> {
        let name = self.vm.text(prototype.chunk_name()?, LONGEST_FILE_BYTES)?;
        let file = name.strip_prefix(b"@").or(name.strip_prefix(b"="))?;
        let table = prototype.line_table().filter(|table| *table != 0)?;
        let width = match prototype.lines()? {
            0..256 => 1,
            256..65536 => 2,
            _ => 4,
        };
        // The function's header has no entry.
        let entry = pc.checked_sub(1).map(|index| table.wrapping_add(width * index as usize));
        let entry = entry.map_or(&[][..], |at| self.vm.image.slice(at..at.wrapping_add(width)));
        let offset = entry.iter().rfold(0, |value, byte| value << 8 | u32::from(*byte));
        let line = prototype.first_line()?.checked_add(offset)?.max(1);
        Some((String::from_utf8_lossy(file).into(), line))
    }
}
