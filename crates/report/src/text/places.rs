//! A line of the user's, in words.

use vmscope_analysis::{Position, line_text};
use vmscope_model::{Profile, SourcePlace};

use super::page::shortened;

pub fn function(profile: &Profile, place: SourcePlace) -> String {
    shortened(&profile.functions[place.function].name, 60)
}

/// `app.lua:12 in parse`, or `parse` if it has no file.
pub fn words(profile: &Profile, place: SourcePlace) -> String {
    match Position::of_source(profile, place) {
        Position { file: None, .. } => function(profile, place),
        position => format!("{position} in {}", function(profile, place)),
    }
}

/// ` at app.lua:12 in parse`, or nothing.
pub fn at(profile: &Profile, place: Option<SourcePlace>) -> String {
    place.map(|place| format!(" at {}", words(profile, place))).unwrap_or_default()
}

/// `| local row = db:query(id)`
pub fn quoted(profile: &Profile, place: SourcePlace) -> Option<String> {
    let text = line_text(profile, profile.functions[place.function].source?, place.line?)?;
    Some(format!("| {}", shortened(text.trim(), 80)))
}
