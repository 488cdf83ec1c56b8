//! Styled lines of text, and rows of a table.

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
pub use vmscope_report::text::{BOLD, DIM, PLAIN};

pub const ALERT: Style = AnsiColor::Yellow.on_default();

pub type Span = (Style, String);
pub type Line = Vec<Span>;

pub fn plain(text: impl Into<String>) -> Line {
    vec![(PLAIN, text.into())]
}

pub fn right_aligned(text: &str, width: usize) -> Line {
    plain(" ".repeat(width.saturating_sub(text.width())) + text)
}

/// Cuts or pads it to so many columns.
pub fn fit(line: Line, width: usize) -> Line {
    let mut room = width;
    let mut cut = |(style, text): Span| {
        let mut fits =
            |it: &char| room.checked_sub(it.width().unwrap_or(0)).map(|left| room = left).is_some();
        (style, text.chars().take_while(&mut fits).collect())
    };
    let mut line: Line = line.into_iter().map(&mut cut).collect();
    line.push((PLAIN, " ".repeat(room)));
    line
}

pub fn row(cells: impl IntoIterator<Item = Line>, widths: &[usize]) -> Line {
    let cells = cells.into_iter().zip(widths);
    cells.flat_map(|(cell, width)| [fit(cell, *width), plain("  ")].concat()).collect()
}

pub fn reversed(line: Line) -> Line {
    line.into_iter().map(|(style, text)| (style.invert(), text)).collect()
}
