//! What a table holds, and under which of its keys.

use vmscope_luajit_vm::structures::*;

use crate::names::indexing;
use crate::paths::{FEW_KEYS, Label, Path, Role};
use crate::walk::Walk;

/// Up to so many keys, each is followed by itself, in case one holds most of the bytes.
const MOST_SEPARATE_KEYS: usize = 512;
/// Among more, that is done for a table of this size.
const LARGE_TABLE_BYTES: usize = 128 << 10;
const MOST_REMEMBERED: usize = 1 << 18;

impl Walk<'_> {
    pub fn follow_table(&mut self, address: usize, path: Path) -> Option<()> {
        let (vm, table) = (self.vm, self.vm.table(address));
        let [array, nodes] = table.parts()?;
        // An object is counted where it is charged, and any other value as its key.
        let count = |(keys, plain), value: Value| {
            (keys + 1, plain + usize::from(value.collectable().is_none()))
        };
        let (hashed, plain) = vm.entries(nodes.clone()).map(|(_, value)| value).fold((0, 0), count);
        let (keys, plain) =
            vm.values(array.clone()).filter(|it| !it.is_nil()).fold((hashed, plain), count);
        let own = self.paths.after(path, Label::TABLE);
        let is_first = self.paths.node(own).count == 0;
        self.paths.charge(own, table.header_bytes()?, 1);
        if keys > FEW_KEYS {
            let folded = self.paths.after(path, Label::ANY_KEY);
            self.paths.charge(folded, array.len() + nodes.len(), plain);
        } else {
            self.paths.charge(own, array.len() + nodes.len(), 0);
        }

        let metatable = table.metatable()?;
        self.reach_by(path, Label::METATABLE, Some(metatable));
        if self.mode(metatable) != [false; 2] {
            self.waiting.weak_tables.push((address, path));
            return Some(());
        }
        for value in vm.values(array) {
            self.reach_by(path, Label::ANY_KEY, value.collectable());
        }
        let is_module = is_first && self.paths.node(path).is_module;
        if is_first && hashed <= MOST_SEPARATE_KEYS {
            // Where two keys lead to one object, the same one must win in every process.
            let mut entries = Vec::from_iter(vm.entries(nodes));
            entries.sort_by_cached_key(|(key, _)| self.names.key(*key));
            entries.into_iter().for_each(|it| _ = self.follow_entry(path, it, hashed, is_module));
        } else {
            vm.entries(nodes).for_each(|it| _ = self.follow_entry(path, it, hashed, is_module));
        }
        Some(())
    }

    /// `hashed` is how many entries the table's hash part has.
    #[inline]
    fn follow_entry(
        &mut self,
        path: Path,
        (key, value): (Value, Value),
        hashed: usize,
        is_module: bool,
    ) -> Option<()> {
        self.reach_by(path, Label::KEYS, key.collectable());
        let address = value.collectable().filter(|address| self.unreached.has(*address))?;
        // The upvalues of a module's functions are the module's local variables.
        if is_module && value.object(object::FUNCTION).is_some() {
            return self.reach(path, address);
        }
        let is_named = key.object(object::STRING).is_some()
            && (hashed <= FEW_KEYS
                || (hashed <= MOST_SEPARATE_KEYS && !self.paths.node(path).is_in_collection)
                || self.is_large_table(value));
        let named = is_named.then(|| self.after_key(path, key, hashed > FEW_KEYS)).flatten();
        let path = named.unwrap_or_else(|| self.paths.after(path, Label::ANY_KEY));
        self.reach(path, address)
    }

    fn is_large_table(&self, value: Value) -> bool {
        let parts = value.object(object::TABLE).and_then(|it| self.vm.table(it).parts());
        parts.is_some_and(|[array, nodes]| array.len() + nodes.len() >= LARGE_TABLE_BYTES)
    }

    #[inline]
    fn after_key(&mut self, path: Path, key: Value, is_collection: bool) -> Option<Path> {
        if let Some(known) = self.keys.get(&(path, key.address())) {
            return Some(*known);
        }
        self.paths.has_room_for_key(path).then_some(())?;
        let label = self.paths.label(Role::Key, indexing(self.names.key(key)?), None);
        let named = self.paths.after(path, label);
        self.paths.node(named).is_in_collection |= is_collection;
        self.keys.insert((path, key.address()), named);
        Some(named)
    }

    /// Whether a table with this metatable has weak keys, and weak values.
    fn mode(&mut self, metatable: usize) -> [bool; 2] {
        const LONGEST_MODE_BYTES: usize = 64;
        if metatable == 0 {
            return [false; 2];
        }
        if self.modes.len() >= MOST_REMEMBERED {
            self.modes.clear();
        }
        let vm = self.vm;
        *self.modes.entry(metatable).or_insert_with(|| {
            let [_, nodes] = vm.table(metatable).parts().unwrap_or_default();
            let text = |value: Value| vm.text(value.object(object::STRING)?, LONGEST_MODE_BYTES);
            let field = vm.entries(nodes).find(|(key, _)| text(*key) == Some(b"__mode"));
            let mode = field.and_then(|(_, mode)| text(mode)).unwrap_or_default();
            [b'k', b'v'].map(|letter| mode.contains(&letter))
        })
    }

    /// An entry goes at the next collection if nothing else holds its weak side. But LuaJIT marks
    /// the other side first, so a value that refers to its own weak key keeps the entry for good.
    pub fn follow_weak_tables(&mut self) {
        if !self.waiting.weak_tables.is_empty() {
            let mut marking = self.clone();
            marking.follow_weak_entries(&|_| true);
            let dead = { marking }.unreached;
            self.follow_weak_entries(&|weak| !dead.has(weak));
        }
    }

    fn follow_weak_entries(&mut self, is_alive: &dyn Fn(usize) -> bool) {
        let vm = self.vm;
        while let Some((address, path)) = self.waiting.weak_tables.pop() {
            let table = vm.table(address);
            let (mode, [array, nodes]) =
                (self.mode(table.metatable().unwrap_or(0)), table.parts().unwrap_or_default());
            let indexed = vm.values(array).map(|value| (Value::FALSE, value));
            for (key, value) in indexed.chain(vm.entries(nodes)) {
                let sides = [(key, mode[0], Label::KEYS), (value, mode[1], Label::ANY_KEY)];
                // To the collector a string is a value, and never weak.
                let weak = sides.map(|(side, is_weak, _)| {
                    side.collectable().filter(|_| is_weak && side.object(object::STRING).is_none())
                });
                if weak.into_iter().flatten().all(is_alive) {
                    for ((side, _, step), _) in
                        sides.into_iter().zip(weak).filter(|it| it.1.is_none())
                    {
                        self.reach_by(path, step, side.collectable());
                    }
                }
            }
            self.follow_all();
        }
    }
}
