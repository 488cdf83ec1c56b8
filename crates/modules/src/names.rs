//! Turns addresses in libraries into frames, so that a recording reads on any machine.

use std::cell::OnceCell;
use std::collections::HashMap;

use object::Object;
use vmscope_model::*;
use vmscope_target::unwind::{Rule, Rules, Tables};

use crate::debug;
use crate::library::Library;
use crate::module::{Symbol, functions, parse, symbol_around, unwind_tables};

/// A template's name can have thousands.
const MOST_NAME_CHARACTERS: usize = 200;
const KERNEL: &str = "kernel";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LibraryId(usize);

/// An address is one of the file's own. For a caller, give one less than the return address.
/// A file is read when it is first needed, and not kept open.
#[derive(Default)]
pub struct Names {
    ids: HashMap<Library, LibraryId>,
    libraries: Vec<Known>,
    frames: HashMap<(LibraryId, usize), Vec<Frame>>,
    /// By library, name and source.
    functions: HashMap<(String, String, Option<SourceId>), FunctionId>,
    sources: HashMap<String, SourceId>,
}

struct Known {
    library: Library,
    /// The latest process that has loaded it.
    pid: Option<u32>,
    contents: OnceCell<Contents>,
    debug: OnceCell<Option<debug::Context>>,
}

/// A function's name, and a file and a line in it.
type Described = (Option<String>, Option<(String, u32)>);

/// Empty if the file was not found.
#[derive(Default)]
struct Contents {
    tables: Tables,
    symbols: Vec<Symbol>,
    build_id: Vec<u8>,
}

impl Known {
    fn contents(&self) -> &Contents {
        let read = || {
            let mut contents = parse(&mut *self.library.open(self.pid)?, |elf| Contents {
                tables: unwind_tables(elf),
                symbols: functions(elf),
                build_id: elf.build_id().ok().flatten().unwrap_or_default().into(),
            })?;
            let separate = debug::separate_file(&contents.build_id, self.pid);
            let more = separate.and_then(|mut file| parse(&mut file, functions));
            contents.symbols.extend(more.into_iter().flatten());
            contents.symbols.sort_by_key(|it| it.range.start);
            contents.symbols.dedup_by_key(|it| it.range.start);
            Some(contents)
        };
        self.contents.get_or_init(|| read().unwrap_or_default())
    }

    /// Innermost first.
    fn inlined(&self, address: usize) -> Option<Vec<Described>> {
        let read = || {
            let separate = debug::separate_file(&self.contents().build_id, self.pid);
            let separate = separate.and_then(|mut file| debug::context(&mut file, self.pid));
            separate.or_else(|| debug::context(&mut *self.library.open(self.pid)?, self.pid))
        };
        let context = self.debug.get_or_init(read).as_ref()?;
        let mut found = context.find_frames(address as u64).skip_all_loads().ok()?;
        let describe = |frame: addr2line::Frame<'_, _>| {
            let name =
                frame.function.as_ref().and_then(|it| it.raw_name().ok().map(|it| demangle(&it)));
            (name, frame.location.and_then(|it| Some((it.file?.into(), it.line?))))
        };
        Some(std::iter::from_fn(|| found.next().ok()?).map(describe).collect())
    }
}

/// Without parameters, hashes, and the suffixes of a compiler's copies.
fn demangle(symbol: &str) -> String {
    if !symbol.starts_with('_') && !symbol.contains(['.', '@']) {
        return symbol.into();
    }
    let in_cpp = || {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        cpp_demangle::Symbol::new(symbol.split('.').next()?)
            .ok()?
            .demangle_with_options(&options)
            .ok()
    };
    let name = match rustc_demangle::try_demangle(symbol) {
        Ok(name) => format!("{name:#}"),
        Err(_) if symbol.starts_with("_Z") => in_cpp().unwrap_or_else(|| symbol.into()),
        Err(_) => {
            let copies = [".isra.", ".part.", ".constprop.", ".cold", ".lto_priv.", "@"];
            symbol[..copies.iter().filter_map(|it| symbol.find(it)).min().unwrap_or(symbol.len())]
                .into()
        }
    };
    name.chars().take(MOST_NAME_CHARACTERS).collect()
}

impl Names {
    /// `pid` is that of a process on this machine that has it loaded.
    pub fn library(&mut self, library: Library, pid: Option<u32>) -> LibraryId {
        let id = *self.ids.entry(library).or_insert_with_key(|library| {
            let (contents, debug) = Default::default();
            self.libraries.push(Known { library: library.clone(), pid, contents, debug });
            LibraryId(self.libraries.len() - 1)
        });
        self.libraries[id.0].pid = pid;
        id
    }

    pub fn library_name(&self, library: LibraryId) -> &str {
        self.libraries[library.0].library.name()
    }

    pub fn rule(&self, library: LibraryId, address: usize) -> Option<Rule> {
        self.libraries[library.0].contents().tables.rule(address)
    }

    pub fn symbol(&self, library: LibraryId, address: usize) -> Option<String> {
        Some(demangle(&symbol_around(&self.libraries[library.0].contents().symbols, address)?.name))
    }

    /// `strtod in libc.so.6`, or `in libc.so.6`.
    pub fn activity(&self, library: LibraryId, address: usize) -> Name {
        let symbol = self.symbol(library, address).unwrap_or_default();
        format!("{symbol} in {}", self.library_name(library)).trim_start().into()
    }

    /// Outermost first: more than one where functions have been inlined.
    pub fn frames(&mut self, library: LibraryId, address: usize, out: &mut Builder) -> &[Frame] {
        if !self.frames.contains_key(&(library, address)) {
            let frames = self.define(library, address, out);
            self.frames.insert((library, address), frames);
        }
        &self.frames[&(library, address)]
    }

    fn define(&mut self, library: LibraryId, address: usize, out: &mut Builder) -> Vec<Frame> {
        let mut found = self.libraries[library.0].inlined(address).unwrap_or_default();
        let (in_debug_file, place) = found.pop().unwrap_or_default();
        // The symbol is the name that callers know, where the source has another.
        found.push((self.symbol(library, address).or(in_debug_file), place));
        let start = self
            .rule(library, address)
            .map(|rule| format!("+{:#x}", rule.function))
            .unwrap_or_default();
        let library = self.library_name(library).to_owned();
        let frame = |(name, place): Described| {
            let (file, line) = place.unzip();
            let source = file.map(|file| {
                let define = |name: &String| out.source(Source { name: name.clone(), text: None });
                *self.sources.entry(file).or_insert_with_key(define)
            });
            let name = name.unwrap_or_else(|| format!("{library}{start}"));
            let function = self.function(&library, &name, source, out);
            Frame { function, pc: None, lines: line.filter(|it| *it > 0).map(Lines::single) }
        };
        found.into_iter().rev().map(frame).collect()
    }

    /// Also for code whose file cannot be read here, and whose name is known from elsewhere.
    pub fn function(
        &mut self,
        library: &str,
        name: &str,
        source: Option<SourceId>,
        out: &mut Builder,
    ) -> FunctionId {
        *self.functions.entry((library.into(), name.into(), source)).or_insert_with(|| {
            out.function(Function {
                library: Some(library.into()),
                source,
                ..Function::named(name, FunctionKind::Native)
            })
        })
    }

    /// The leaf of a tick in the kernel.
    pub fn kernel_frame(&mut self, out: &mut Builder) -> Frame {
        Frame::of(self.function(KERNEL, "[kernel]", None, out))
    }

    pub fn kernel_activity() -> Name {
        KERNEL.into()
    }

    /// What later frames may refer to.
    pub fn held(&self) -> (impl Iterator<Item = FunctionId>, impl Iterator<Item = SourceId>) {
        (self.functions.values().copied(), self.sources.values().copied())
    }
}

#[test]
fn names_are_as_their_authors_wrote_them() {
    let symbols = [
        "_ZN5shop4Cart3addEi.cold",
        "_ZN4shop4Cart3addEi.cold",
        "_ZN4core3fmt5write17h0123456789abcdefE",
        "match.isra.0",
        "main.run",
    ];
    assert_eq!(
        symbols.map(demangle),
        [symbols[0], "shop::Cart::add", "core::fmt::write", "match", "main.run"]
    );
}
