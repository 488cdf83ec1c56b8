//! The functions and sources of all of a recording's VMs.

use rustc_hash::FxHashMap;
use vmscope_collect::Definition;
use vmscope_model::*;

use crate::names;
use crate::natures::Nature;
use crate::outline::Outline;
use crate::sources::{self, Places};
use crate::symbols::Symbols;

/// A function, as far as a record tells of it.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub module: &'a str,
    pub name: &'a str,
    pub arity: u8,
    pub kind: FunctionKind,
    /// As the compiler was given it, or empty.
    pub file: &'a str,
    pub line: Option<u32>,
}

#[derive(Default)]
pub struct Functions {
    /// By label. Two versions of a module share their functions.
    functions: FxHashMap<String, FunctionId>,
    lines: FxHashMap<FunctionId, Lines>,
    markers: FxHashMap<String, FunctionId>,
    natures: FxHashMap<FunctionId, Nature>,
    /// The names of sources, by module and `Sighting::file`.
    located: FxHashMap<(String, String), Option<String>>,
    sources: FxHashMap<String, (SourceId, Outline)>,
    pub symbols: Option<Box<dyn Symbols>>,
}

impl Functions {
    pub fn function(
        &mut self,
        seen: Sighting<'_>,
        places: &Places,
        keep_source: bool,
        out: &mut Builder,
    ) -> FunctionId {
        let label = format!("{}:{}/{}", seen.module, seen.name, seen.arity);
        if let Some(&known) = self.functions.get(&label) {
            return known;
        }
        let mut function = Function {
            label: Some(label.clone()),
            module: Some(names::alias(seen.module).into()),
            application: places.application(seen.module),
            ..Function::named(names::function(seen.module, seen.name, seen.arity), seen.kind)
        };
        if seen.kind != FunctionKind::Builtin
            && let Some((source, outline)) = self.source(seen, places, keep_source, out)
        {
            (function.source, function.lines) = (Some(*source), lines(seen, outline));
        }
        let nature = Nature::of(seen.module, seen.name, function.application.as_deref());
        let (lines, id) = (function.lines, out.function(function));
        self.natures.insert(id, nature);
        self.lines.extend(lines.map(|lines| (id, lines)));
        *self.functions.entry(label).or_insert(id)
    }

    pub fn lines_of(&self, function: FunctionId) -> Option<Lines> {
        self.lines.get(&function).copied()
    }

    /// `None` for a marker.
    pub fn nature(&self, function: FunctionId) -> Option<Nature> {
        self.natures.get(&function).copied()
    }

    fn source(
        &mut self,
        seen: Sighting<'_>,
        places: &Places,
        keep_source: bool,
        out: &mut Builder,
    ) -> Option<&(SourceId, Outline)> {
        let located =
            self.located.entry((seen.module.into(), seen.file.into())).or_insert_with(|| {
                let path = places.locate(seen.module, seen.file);
                let name = match &path {
                    Some(path) => path.to_string_lossy().into_owned(),
                    None => places.name_of_missing(seen.module, seen.file)?,
                };
                self.sources.entry(name.clone()).or_insert_with(|| {
                    let text = path.as_deref().and_then(sources::read);
                    let outline =
                        text.as_ref().map(|text| Outline::of(&name, text)).unwrap_or_default();
                    (
                        out.source(Source {
                            name: name.clone(),
                            text: text.filter(|_| keep_source),
                        }),
                        outline,
                    )
                });
                Some(name)
            });
        self.sources.get(located.as_ref()?)
    }

    pub fn marker(&mut self, name: &str, out: &mut Builder) -> FunctionId {
        self.markers.get(name).copied().unwrap_or_else(|| {
            let id = out.function(Function::named(name, FunctionKind::Marker));
            *self.markers.entry(name.into()).or_insert(id)
        })
    }

    pub fn held(&self) -> impl Iterator<Item = Definition> {
        let functions = self.functions.values().chain(self.markers.values()).map(|&id| id.into());
        let native = self.symbols.iter().flat_map(|symbols| symbols.held());
        functions.chain(self.sources.values().map(|&(id, _)| id.into())).chain(native)
    }
}

/// The VM knows where a function starts, and only the text tells where it ends.
fn lines(seen: Sighting<'_>, outline: &Outline) -> Option<Lines> {
    let written = outline.find(seen.module, seen.name, seen.arity);
    match (seen.line, written) {
        (Some(first), Some(written)) if written.contains(first) => Some(Lines { first, ..written }),
        (Some(line), _) => Some(Lines::single(line)),
        (None, Some(written)) => Some(written),
        (None, None) => {
            let (name, arity) = names::enclosing(seen.name)?;
            outline.find(seen.module, name, arity)
        }
    }
}
