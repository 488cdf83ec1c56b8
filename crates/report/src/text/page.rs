//! Headings, paragraphs and tables. All text passes through here, and is made harmless here.

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::units;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const PLACE: Style = AnsiColor::Cyan.on_default();
pub const ALERT: Style = AnsiColor::Yellow.on_default().bold();

/// Where paragraphs wrap.
const WIDTH: usize = 100;
/// Longer cells are cut in the middle, except in a table's last column.
const CELL_WIDTH: usize = 60;
const LAST_CELL_WIDTH: usize = 240;

/// Control characters, and those that reorder or break the text around them.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of text that a terminal shows and does not obey.
pub fn printable(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' => safe.push(' '),
            _ if is_unprintable(character) => safe.extend(character.escape_default()),
            _ => safe.push(character),
        }
    }
    safe
}

/// Of printable text.
fn columns(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

/// Printable, and at most `width` columns wide.
pub fn shortened(text: &str, width: usize) -> String {
    fn fitting(characters: impl Iterator<Item = char>, mut room: usize) -> usize {
        let fits = |character: &char| {
            room.checked_sub(character.width().unwrap_or(0)).map(|left| room = left).is_some()
        };
        characters.take_while(fits).map(char::len_utf8).sum()
    }
    let text = printable(text);
    if columns(&text) <= width {
        return text;
    }
    let head = fitting(text.chars(), width / 2);
    let tail = fitting(text[head..].chars().rev(), (width - 1) / 2);
    format!("{}…{}", &text[..head], &text[text.len() - tail..])
}

pub struct Page {
    text: String,
    colour: bool,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    pub fn finish(self) -> String {
        self.text
    }

    /// One line, whatever its length.
    pub fn line(&mut self, parts: &[(Style, &str)]) {
        for (style, part) in parts {
            let part = printable(part);
            match self.colour && !part.trim().is_empty() {
                true => self.text += &format!("{style}{part}{style:#}"),
                false => self.text += &part,
            }
        }
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    pub fn blank_line(&mut self) {
        self.text.push('\n');
    }

    /// `note` says how the numbers below were measured, or what is left out.
    pub fn heading(&mut self, title: &str, note: &str) {
        self.blank_line();
        self.line(&[(BOLD, title), (PLAIN, "  "), (DIM, note)]);
    }

    /// The heading of a list of `all` rows. If fewer are shown, the note starts with `10 of 230; `.
    pub fn list_heading(&mut self, title: &str, shown: usize, all: usize, note: &str) {
        match shown < all {
            true => {
                self.heading(title, &format!("{shown} of {}; {note}", units::count(all as u64)))
            }
            false => self.heading(title, note),
        }
    }

    /// Wraps the text. Its first line starts with `lead`, and the others are indented as far.
    pub fn paragraph(&mut self, lead: (Style, &str), style: Style, text: &str) {
        let indent = " ".repeat(lead.1.width());
        let mut lead = lead;
        for original in text.lines() {
            let mut line = String::new();
            for word in printable(original).split_inclusive(' ') {
                if !line.is_empty()
                    && indent.len() + columns(&line) + columns(word.trim_end()) > WIDTH
                {
                    self.line(&[lead, (style, line.trim_end())]);
                    (lead, line) = ((PLAIN, indent.as_str()), String::new());
                }
                line += word;
            }
            self.line(&[lead, (style, &line)]);
            lead = (PLAIN, &indent);
        }
    }

    /// Leaves out the columns in which every cell is empty.
    pub fn table(&mut self, mut table: Table) {
        let filled = |at: &usize| table.rows.iter().any(|row| !row.cells[*at].is_empty());
        let shown: Vec<usize> = (0..table.columns.len()).filter(filled).collect();
        if table.columns.iter().any(|column| !column.title.is_empty()) && !shown.is_empty() {
            let cells = table.columns.iter().map(|column| column.title.clone()).collect();
            table.rows.insert(0, Row { cells, notes: Vec::new(), is_header: true });
        }
        let mut widths = vec![0; table.columns.len()];
        for row in &mut table.rows {
            for &at in &shown {
                let is_whole = Some(&at) == shown.last() || table.columns[at].style == PLACE;
                let room = if is_whole { LAST_CELL_WIDTH } else { CELL_WIDTH };
                row.cells[at] = shortened(&row.cells[at], room);
                widths[at] = widths[at].max(columns(&row.cells[at]));
            }
        }
        let figures = shown.iter().take_while(|at| table.columns[**at].is_right);
        let note_indent = " ".repeat(2 + figures.map(|at| widths[*at] + 2).sum::<usize>());
        for row in &table.rows {
            let paddings: Vec<_> = (row.cells.iter().zip(&widths))
                .map(|(cell, width)| " ".repeat(width.saturating_sub(columns(cell))))
                .collect();
            let parts = shown.iter().flat_map(|&at| {
                let column = &table.columns[at];
                let cell = (if row.is_header { DIM } else { column.style }, &*row.cells[at]);
                let (gap, padding) = ((PLAIN, "  "), (PLAIN, &*paddings[at]));
                if column.is_right { [gap, padding, cell] } else { [gap, cell, padding] }
            });
            self.line(&parts.collect::<Vec<_>>());
            for note in &row.notes {
                self.line(&[(PLAIN, &note_indent), (DIM, &shortened(note, LAST_CELL_WIDTH))]);
            }
        }
    }
}

pub struct Column {
    title: String,
    is_right: bool,
    style: Style,
}

impl Column {
    pub fn figure(title: &str) -> Self {
        Self { title: title.into(), is_right: true, style: PLAIN }
    }

    pub fn text(title: &str) -> Self {
        Self { title: title.into(), is_right: false, style: PLAIN }
    }

    /// For `file:line`, which stays whole so that an editor can follow it.
    pub fn place(title: &str) -> Self {
        Self { style: PLACE, ..Self::text(title) }
    }
}

pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Row>,
}

struct Row {
    cells: Vec<String>,
    notes: Vec<String>,
    is_header: bool,
}

impl Table {
    /// The columns of figures, by their titles, come before the other columns.
    pub fn new(figures: &[&str], others: impl IntoIterator<Item = Column>) -> Self {
        let figures = figures.iter().copied().map(Column::figure);
        Self { columns: figures.chain(others).collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let mut cells: Vec<_> = cells.into_iter().collect();
        cells.resize(self.columns.len(), String::new());
        self.rows.push(Row { cells, notes: Vec::new(), is_header: false });
    }

    /// A line below the latest row.
    pub fn note(&mut self, note: String) {
        if let Some(row) = self.rows.last_mut() {
            row.notes.push(note);
        }
    }
}
