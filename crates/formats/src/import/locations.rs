//! pprof's locations, functions and mappings, as frames.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use vmscope_model::{Frame, Function, FunctionId, FunctionKind, Lines};

use super::fields::damaged;
use super::{ImportError, Imported};
use crate::proto;

/// No file system has longer names, and each of a library's functions gets a copy.
const LONGEST_FILE_NAME: usize = 255;

fn bytes(tables: &proto::Profile, index: i64) -> Result<&Vec<u8>, ImportError> {
    let bytes = usize::try_from(index).ok().and_then(|index| tables.string_table.get(index));
    bytes.ok_or_else(|| damaged(format!("string {index} is missing")))
}

pub fn text(tables: &proto::Profile, index: i64) -> Result<Cow<'_, str>, ImportError> {
    Ok(String::from_utf8_lossy(bytes(tables, index)?))
}

/// The frames of each location, outermost first.
pub fn locations(
    tables: &proto::Profile,
    imported: &mut Imported,
) -> Result<FxHashMap<u64, Vec<Frame>>, ImportError> {
    let libraries = libraries(tables)?;
    let library_of =
        |location: &proto::Location| libraries.get(&location.mapping_id).map(String::as_str);
    // Where there is no VM, as in Go's profiles, the code in the libraries is the user's own.
    let has_vm = tables.mapping.iter().any(|it| it.memory_limit == 0 && it.has_functions);
    let mut define = |label: &str, place: Option<(&str, u32)>, library: Option<&str>| {
        let mut function = imported.describe(label, place);
        function.library = library.map(Into::into);
        if has_vm && let Some(library) = library {
            make_native(&mut function, library);
        }
        imported.builder.function(function)
    };

    // A function that was inlined into several libraries stays one, in the first of them.
    let mut homes = FxHashMap::default();
    for location in &tables.location {
        for line in &location.line {
            homes.entry(line.function_id).or_insert(library_of(location));
        }
    }
    let mut functions: FxHashMap<u64, FunctionId> = FxHashMap::default();
    let mut distinct = FxHashMap::default();
    for function in &tables.function {
        let (name, library) = (function.shown_name(), homes.get(&function.id).copied().flatten());
        let (label, file) = (text(tables, name)?, text(tables, function.filename)?);
        let line = function.start_line.try_into().unwrap_or(0);
        let place = Some((&*file, line)).filter(|_| !file.is_empty());
        let known = distinct.entry((name, function.filename, line, library));
        let id = known
            .or_insert_with(|| define(if label.is_empty() { "?" } else { &label }, place, library));
        functions.insert(function.id, *id);
    }

    let mut addresses = FxHashMap::default();
    let mut locations = FxHashMap::default();
    for location in &tables.location {
        let frame = |line: &proto::Line| {
            let id = line.function_id;
            let function =
                functions.get(&id).ok_or_else(|| damaged(format!("function {id} is missing")))?;
            let lines = line.line.try_into().ok().filter(|line| *line > 0).map(Lines::single);
            Ok(Frame { lines, ..Frame::of(*function) })
        };
        let mut frames =
            location.line.iter().rev().map(frame).collect::<Result<Vec<_>, ImportError>>()?;
        if frames.is_empty() {
            let nameless =
                || define(&format!("{:#x}", location.address), None, library_of(location));
            frames.push(Frame::of(*addresses.entry(location.address).or_insert_with(nameless)));
        }
        locations.insert(location.id, frames);
    }
    Ok(locations)
}

/// The file names of the mappings that have addresses. One without stands for a VM's frames.
fn libraries(tables: &proto::Profile) -> Result<FxHashMap<u64, String>, ImportError> {
    let mut libraries = FxHashMap::default();
    for mapping in tables.mapping.iter().filter(|mapping| mapping.memory_limit > 0) {
        let path = bytes(tables, mapping.filename)?;
        let end = &path[path.len().saturating_sub(LONGEST_FILE_NAME)..];
        let name = end.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or_default();
        if !name.is_empty() {
            libraries.insert(mapping.id, String::from_utf8_lossy(name).into_owned());
        }
    }
    Ok(libraries)
}

/// An exported name has the library in brackets, which is no part of the function's own.
fn make_native(function: &mut Function, library: &str) {
    function.kind = FunctionKind::Native;
    if let Some(suffix) = function.name.rfind(&format!(" [{library}]")) {
        function.name.truncate(suffix);
    }
}
