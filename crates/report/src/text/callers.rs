//! The user's code behind the hot rows.

use vmscope_analysis::{Callers, Payer, Tally};
use vmscope_model::Profile;

use super::page::{Column, Page, Table, shortened};
use super::{Scale, units};
use crate::Report;

/// Unless the user asks for more rows, or fewer.
const PATHS: usize = 5;
/// Where a path goes on in the next line.
const PATH_WIDTH: usize = 80;
/// After the first, a line is listed under a row if it pays for this much of it.
const NOTABLE_PAYMENT: f64 = 0.2;

/// `61% from app.lua:12 in parse`, where `whole` is the own amount of what the line pays for.
pub fn payment(profile: &Profile, payer: Payer, whole: Tally) -> String {
    let share = match payer.tally.share_of(whole) {
        0.995.. => String::new(),
        share => units::whole_percent(share) + " ",
    };
    let name = shortened(&profile.functions[payer.function].name, 80);
    let range = payer.lines.filter(|lines| lines.first < lines.last);
    let end = range.map(|lines| format!("-{}", lines.last)).unwrap_or_default();
    match payer.position(profile) {
        position if position.file.is_none() => format!("{share}from {name}"),
        position => format!("{share}from {position}{end} in {name}"),
    }
}

/// Under the table's latest row, whose own amount is `whole`.
pub fn note_payments(
    table: &mut Table,
    profile: &Profile,
    payers: Option<&Vec<Payer>>,
    whole: Tally,
) {
    for (rank, payer) in payers.into_iter().flatten().enumerate() {
        if rank == 0 || payer.tally.share_of(whole) >= NOTABLE_PAYMENT {
            table.note(payment(profile, *payer, whole));
        }
    }
}

pub fn write_paths(page: &mut Page, report: &Report<'_>, callers: &Callers<'_>, scale: Scale<'_>) {
    let paths = callers.paths(report.top.unwrap_or(PATHS));
    if paths.iter().all(|path| path.functions.len() == 1) {
        return;
    }
    let note = format!("{}; each with its nearest callers outside libraries", scale.label());
    page.heading("Hottest call paths", &note);
    let mut table = Table::new(&["self", ""], [Column::text("path")]);
    for path in paths {
        let mut lines: Vec<String> = Vec::new();
        for function in path.functions {
            let name = shortened(&report.profile.functions[function].name, PATH_WIDTH);
            match lines.last_mut() {
                Some(line) if line.len() + name.len() < PATH_WIDTH => {
                    *line += &format!(" < {name}")
                }
                Some(_) => lines.push(format!("  < {name}")),
                None => lines.push(name),
            }
        }
        table.row([scale.share(path.tally), scale.amount(path.tally), lines.remove(0)]);
        lines.into_iter().for_each(|line| table.note(line));
    }
    page.table(table);
}
