//! What ran below the VM's frames.

use rustc_hash::FxHashMap;
use vmscope_analysis::{Callers, Grouping, Tally, notable_activities};
use vmscope_model::Name;

use super::page::{Column, Page, Table, shortened};
use super::{Scale, callers, units};
use crate::Report;

/// A C++ symbol can fill a screen.
const WIDTH: usize = 70;

/// Such as `62% table rehash`, for a row whose own amount is `whole`.
pub fn activity_parts(activities: &[(Name, f64)], whole: f64) -> Vec<String> {
    let part = |(activity, share): (String, f64)| {
        format!("{} {}", units::whole_percent(share), shortened(&activity, WIDTH))
    };
    notable_activities(activities, whole).into_iter().map(part).collect()
}

/// Under the table's latest row.
pub fn note(table: &mut Table, activities: Option<&Vec<(Name, f64)>>, whole: Tally) {
    let parts = activity_parts(activities.map_or(&[], Vec::as_slice), whole.amount);
    if !parts.is_empty() {
        table.note(format!("of which {}", parts.join(", ")));
    }
}

pub fn write(page: &mut Page, report: &Report<'_>, callers: &Callers<'_>, scale: Scale<'_>) {
    let activities = report.hot().activities();
    if activities.is_empty() {
        return;
    }
    let mut payers = FxHashMap::<_, Vec<_>>::default();
    // Among libraries, each activity would be paid for by its own.
    if Grouping::of(report.profile) != Grouping::Library {
        for row in callers.activities() {
            payers.entry(row.activity).or_default().extend(row.payer);
        }
    }
    let note = format!("{}; what the VM or native code did for your lines", scale.label());
    page.list_heading("Activities", report.rows(), activities.len(), &note);
    let mut table = Table::new(&["self", ""], [Column::text("activity")]);
    for (activity, amount) in activities.into_iter().take(report.rows()) {
        let tally = Tally::new(amount, 0);
        table.row([scale.share(tally), scale.amount(tally), shortened(&activity, WIDTH)]);
        callers::note_payments(&mut table, report.profile, payers.get(&activity), tally);
    }
    page.table(table);
}
