//! Where paths start, in the order in which they get their objects.

use vmscope_luajit_vm::structures::*;

use crate::listing::Unreached;
use crate::names::{LONGEST_KEY_BYTES, Names, global, indexing};
use crate::paths::{Path, Paths};
use crate::vm::Vm;
use crate::walk::Walk;

const LONGEST_MODULE_BYTES: usize = 120;
const MOST_NAMED_ROOTS: usize = 1 << 14;
const VM: &str = "[VM]";

/// `None` if the state has been closed.
pub fn count(vm: Vm<'_>, keeps_keys: bool) -> Option<Paths> {
    let (unreached, mut paths) = (Unreached::list(vm, vm.collector()?)?, Paths::new());
    let names = Names::new(vm, keeps_keys, &mut paths);
    let (waiting, keys, modes) = Default::default();
    let mut walk = Walk { vm, unreached, paths, names, waiting, keys, modes };

    // These two are reached late, but by no other path.
    let main = vm.global().main_thread()?;
    let [registry, _] = [vm.registry, main.address].map(|root| walk.unreached.take(root));
    walk.reach_names(main.globals()?);
    walk.follow_data();
    let path = walk.paths.named(Path::ROOT, "registry");
    walk.waiting.data.extend(registry.map(|()| (vm.registry, path)));
    let path = walk.paths.named(Path::ROOT, "main thread");
    let (_, bytes) = walk.measure(main.address, object::THREAD)?;
    walk.paths.charge(path, bytes, 1);
    walk.waiting.stacks.push_front((main.address, path));
    walk.follow_all();

    let path = walk.paths.named(Path::ROOT, VM);
    walk.reach_own_roots(path);
    walk.follow_all();
    walk.follow_registers();
    walk.follow_all();
    walk.follow_weak_tables();
    walk.charge_the_rest(path);
    Some(walk.paths)
}

impl Walk<'_> {
    /// Each module and each global variable is a root of its own.
    fn reach_names(&mut self, globals: usize) {
        let vm = self.vm;
        let loaded = vm.table(vm.registry).loaded_modules();
        let tables = [(loaded.map(|it| it.address), "package.loaded"), (Some(globals), "_G")];
        for (table, name) in tables {
            let path = self.paths.named(Path::ROOT, name);
            table.and_then(|table| self.reach(path, table));
        }
        let module = |key: &str| format!("package.loaded{}", indexing(key));
        for path in self.reach_fields(loaded.map(|it| it.address), LONGEST_MODULE_BYTES, module) {
            self.paths.node(path).is_module = true;
        }
        self.reach_fields(Some(globals), LONGEST_KEY_BYTES, global);
        // The FFI keeps these in its module, under the empty string.
        if let Some(callbacks) = loaded.and_then(|it| it.table("ffi")?.table("")) {
            let path = self.paths.named(Path::ROOT, "FFI callbacks and metatypes");
            self.reach(path, callbacks.address);
        }
    }

    fn reach_fields(
        &mut self,
        table: Option<usize>,
        most_bytes: usize,
        spell: fn(&str) -> String,
    ) -> Vec<Path> {
        let [_, nodes] = table.and_then(|it| self.vm.table(it).parts()).unwrap_or_default();
        let field = |(key, value): (_, Value)| {
            Some((self.names.longer_key(key, most_bytes)?, value.collectable()?))
        };
        let mut fields = Vec::from_iter(self.vm.entries(nodes).filter_map(field));
        // So many are data, and are folded as in any other table.
        if fields.len() > MOST_NAMED_ROOTS {
            return Vec::new();
        }
        fields.sort_unstable();
        let reach = |(name, value)| {
            let path =
                self.unreached.has(value).then(|| self.paths.named(Path::ROOT, spell(name)))?;
            self.reach(path, value).map(|()| path)
        };
        fields.into_iter().filter_map(reach).collect()
    }

    /// `vmthref`, `cur_L` and `gcroot`, whose places vary with the build.
    fn reach_own_roots(&mut self, path: Path) {
        const MOST_ROOTS: usize = 64;
        let (vm, memory, width) = (self.vm, self.vm.memory(), self.vm.shape.reference_bytes());
        let current = vm.layout.current_thread;
        let end = (current + MOST_ROOTS * width)
            .min(vm.layout.jit.map_or(usize::MAX, |it| it.current_trace));
        for offset in (usize::from(vm.shape.main_thread)..end).step_by(width) {
            let is_root = |it: &usize| offset >= current || vm.global().thread_at(*it).is_some();
            memory
                .reference(vm.global + offset)
                .filter(is_root)
                .and_then(|it| self.reach(path, it));
        }
    }

    fn charge_the_rest(&mut self, own: Path) {
        let (memory, garbage) = (self.vm.memory(), self.paths.named(Path::ROOT, "[garbage]"));
        for address in self.unreached.take_all() {
            let path = if (Object { address, memory }).is_fixed() { own } else { garbage };
            object_type(memory, address).and_then(|kind| self.charge(path, address, kind));
        }
        for (name, bytes) in self.vm.overhead() {
            let path = self.paths.named(own, name);
            self.paths.charge(path, bytes, 1);
        }
    }
}
