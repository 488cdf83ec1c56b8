use std::fmt;

use vmscope_model::{Finding, FunctionId, Lines, Place, Profile, SourceId, SourcePlace};

/// A place as people write it, as far as it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position<'a> {
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

impl<'a> Position<'a> {
    /// The line of the definition.
    pub fn of_function(profile: &'a Profile, function: FunctionId) -> Self {
        let line = profile.functions[function].lines.map(|lines| lines.first);
        Self { file: profile.file(function), line }
    }

    pub fn of_source(profile: &'a Profile, place: SourcePlace) -> Self {
        let definition = Self::of_function(profile, place.function);
        Self { line: place.line.or(definition.line), ..definition }
    }

    /// Nothing for a program-wide finding.
    pub fn of_finding(profile: &'a Profile, finding: &Finding) -> Self {
        finding.place.map(|place| Self::of_source(profile, place)).unwrap_or_default()
    }

    pub fn of_place(profile: &'a Profile, place: Place) -> Self {
        Self::of_source(
            profile,
            SourcePlace { function: place.function, line: profile.line(place) },
        )
    }
}

/// `file:line`, `file`, or nothing.
impl fmt::Display for Position<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{file}:{line}"),
            (file, _) => formatter.write_str(file.unwrap_or_default()),
        }
    }
}

/// Where a function is defined, in words: `app.lua:12`, `libc.so.6`, or `libc.so.6 strtod.c:40`.
pub fn defined_at(profile: &Profile, id: FunctionId) -> String {
    let position = Position::of_function(profile, id);
    match profile.functions[id].unnamed_library() {
        Some(library) if position.file.is_some() => format!("{library} {position}"),
        Some(library) => library.into(),
        None => position.to_string(),
    }
}

/// One line of a source, or a range that cannot be told apart any finer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLines {
    pub source: SourceId,
    pub lines: Lines,
}

/// The text of a line, if the recording has it.
pub fn line_text(profile: &Profile, source: SourceId, line: u32) -> Option<&str> {
    lines_from(profile.sources[source].text.as_ref()?, line.checked_sub(1)? as usize).next()
}

/// As `text.lines().skip(skipped)`. Counting the ends of lines is much quicker than finding each.
pub fn lines_from(text: &str, mut skipped: usize) -> impl Iterator<Item = &str> {
    let mut start = 0;
    for block in text.as_bytes().chunks(512) {
        match skipped.checked_sub(memchr::memchr_iter(b'\n', block).count()) {
            Some(left @ 1..) => (start, skipped) = (start + block.len(), left),
            _ => break,
        }
    }
    // A block may end inside a character, whose rest is in a line that is skipped.
    let start = (start..text.len()).find(|at| text.is_char_boundary(*at)).unwrap_or(text.len());
    text[start..].lines().skip(skipped)
}

#[test]
fn lines_are_skipped_as_the_standard_library_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["\n", "\r\n", "a", "é", "世界", &"long ".repeat(150)];
    for length in (0..400).step_by(7) {
        let text = String::from_iter((0..length).map(|_| pieces[random.usize(..pieces.len())]));
        for skipped in 0..text.lines().count() + 2 {
            assert_eq!(lines_from(&text, skipped).next(), text.lines().nth(skipped));
        }
    }
}
