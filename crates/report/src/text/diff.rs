use vmscope_analysis::*;
use vmscope_model::{Finding, Metric, Order, Profile, State};

use super::page::{ALERT, BOLD, Column, DIM, PLAIN, Page, Table};
use super::{DEFAULT_ROWS, findings, jit, overview, units};

/// `files` are the names of the old and the new profile.
pub fn diff(diff: &Diff<'_>, files: [&str; 2], top: Option<usize>, colour: bool) -> String {
    let mut page = Page::new(colour);
    let rows = top.unwrap_or(DEFAULT_ROWS);
    write_overview(&mut page, diff, files);
    write_findings(&mut page, diff, rows);
    write_spans(&mut page, diff, rows);
    if let Some(metric) = diff.metric().filter(|metric| is_census(metric)) {
        write_holders(&mut page, diff, metric, rows);
    } else if let Some(metric) = diff.metric() {
        write_states(&mut page, diff, metric);
        write_functions(&mut page, diff, metric, rows);
        write_activities(&mut page, diff, metric, rows);
    }
    diff.opcodes.iter().for_each(|changes| write_opcodes(&mut page, changes, rows));
    write_aborts(&mut page, diff, rows);
    let functions = diff.functions.iter().take(rows).map(|function| function.own);
    let activities = diff.activities.iter().take(rows).map(|(_, change)| *change);
    let states = diff.states.iter().map(|(_, change)| *change);
    if states.chain(functions).chain(activities).any(Change::is_noise) {
        page.blank_line();
        page.line(&[(DIM, "~ marks a difference that is within sampling noise.")]);
    }
    page.finish()
}

fn write_overview(page: &mut Page, diff: &Diff<'_>, files: [&str; 2]) {
    let sides = [("old", diff.old.profile, files[0]), ("new", diff.new.profile, files[1])];
    for (side, profile, file) in sides {
        let title =
            Some(overview::title(profile)).filter(|title| title != file).unwrap_or_default();
        page.line(&[(DIM, side), (PLAIN, "  "), (BOLD, file), (PLAIN, "  "), (PLAIN, &title)]);
        let counts = jit::counts(profile);
        if !counts.is_empty() {
            page.line(&[(PLAIN, "     "), (PLAIN, &counts)]);
        }
    }
    page.blank_line();
    let mut metrics = diff.metrics.clone();
    metrics.retain(|(metric, change)| {
        diff.per.is_none() || Some(*metric) == diff.metric() || *change != Change::default()
    });
    metrics.order_by_key(|(metric, _)| Some(*metric) != diff.metric());
    for (metric, change) in metrics {
        let style = if Some(metric) == diff.metric() { BOLD } else { PLAIN };
        let method = format!("  {}", metric.method.name());
        let (amounts, verdict) = (old_to_new(&metric.unit, change), verdict(metric, change));
        let line = format!("{}{}: {amounts}{verdict}", metric.name, per(diff));
        page.line(&[(style, &line), (DIM, &method)]);
    }
    for (side, profile, _) in sides {
        for warning in overview::warnings(profile, None) {
            page.paragraph((ALERT, "warning: "), PLAIN, &format!("({side}) {warning}"));
        }
    }
    diff.caveats().iter().for_each(|it| page.paragraph((ALERT, "warning: "), PLAIN, &it.message));
}

/// ` per GET /users`, or nothing.
pub fn per(diff: &Diff<'_>) -> String {
    diff.per.map(|span| format!(" per {span}")).unwrap_or_default()
}

/// `from 1.00 s to 1.50 s (+50.0%)`
pub fn old_to_new(unit: &str, change: Change) -> String {
    let [old, new] = [change.old, change.new].map(|tally| units::in_unit(unit, tally.amount));
    match change.delta() == 0.0 {
        true => format!("{new} in both"),
        false => format!("from {old} to {new} ({})", relative(change)),
    }
}

fn verdict(metric: &Metric, change: Change) -> String {
    let factor = change.old.amount / change.new.amount;
    match factor {
        _ if change.delta() == 0.0 => String::new(),
        _ if change.is_noise() => ", which is within sampling noise".into(),
        _ if metric.name != Metric::TIME || !factor.is_normal() => String::new(),
        1.0.. => format!(", {factor:.2}× as fast"),
        _ => format!(", {:.2}× as slow", factor.recip()),
    }
}

fn relative(change: Change) -> String {
    match change.relative() {
        _ if change.delta() == 0.0 => String::new(),
        Some(relative) => format!("{:+.1}%", relative * 100.0),
        None => "new".into(),
    }
}

fn change_table(words: impl IntoIterator<Item = Column>) -> Table {
    Table::new(&["old", "new", "change", "", ""], words)
}

fn figures(unit: &str, change: Change) -> impl Iterator<Item = String> {
    let amount = |amount| units::in_unit(unit, amount);
    let sign = match change.delta() {
        ..0.0 => "-",
        delta if delta > 0.0 => "+",
        _ => "",
    };
    let delta = format!("{sign}{}", amount(change.delta().abs()));
    let noise = if change.is_noise() { "~" } else { "" };
    [amount(change.old.amount), amount(change.new.amount), delta, relative(change), noise.into()]
        .into_iter()
}

fn write_findings(page: &mut Page, diff: &Diff<'_>, rows: usize) {
    if diff.findings.is_empty() {
        return;
    }
    let stakes = findings::stakes(diff.findings.iter().map(|pair| diff.latest(*pair).1));
    let note = format!("each with its share of that run's {stakes}");
    page.list_heading("Findings", rows, diff.findings.len(), &note);
    let mut table = Table::new(&["", "old", "new"], [Column::place("at"), Column::text("")]);
    let share = |it: Option<&Finding>| it.map_or("-".into(), |it| units::whole_percent(it.share));
    for &pair in diff.findings.iter().take(rows) {
        let (profile, finding): (&Profile, _) = diff.latest(pair);
        let place = Position::of_finding(profile, finding).to_string();
        let [old, new] = [pair.before(), pair.after()].map(share);
        table.row([pair.status().into(), old, new, place, finding.title.clone()]);
    }
    page.table(table);
}

fn write_spans(page: &mut Page, diff: &Diff<'_>, rows: usize) {
    if diff.spans.is_empty() {
        return;
    }
    page.list_heading("Spans", rows, diff.spans.len(), "the mean duration of one");
    let mut table = change_table([Column::text("span")]);
    for span in diff.spans.iter().take(rows) {
        table.row(figures("ns", span.of(SpanRow::mean_ns)).chain([span.name.to_string()]));
        let count = old_to_new("", span.of(|row| row.count() as f64));
        let p99 = old_to_new("ns", span.of(|row| row.percentile_ns(99.0)));
        table.note(format!("count {count}; p99 {p99}"));
    }
    page.table(table);
}

fn write_holders(page: &mut Page, diff: &Diff<'_>, metric: &Metric, rows: usize) {
    if diff.holders.is_empty() {
        return page.heading("Holders", "none stands out");
    }
    page.list_heading("Holders", rows, diff.holders.len(), "each without what other rows have");
    let mut table = change_table([Column::text("path")]);
    for (path, change) in diff.holders.iter().take(rows) {
        table.row(figures(&metric.unit, *change).chain([path.clone()]));
    }
    page.table(table);
}

fn write_states(page: &mut Page, diff: &Diff<'_>, metric: &Metric) {
    if diff.states.iter().all(|(state, _)| *state == State::Unknown) {
        return;
    }
    page.heading("States of the VM", &metric.name);
    let mut table = change_table([Column::text("")]);
    for (state, change) in &diff.states {
        table.row(figures(&metric.unit, *change).chain([state.name().into()]));
    }
    page.table(table);
}

fn write_functions(page: &mut Page, diff: &Diff<'_>, metric: &Metric, rows: usize) {
    let grouping = Grouping::of(diff.new.profile);
    let (noun, mut title) = (grouping.noun(), grouping.plural());
    title[..1].make_ascii_uppercase();
    let changed: Vec<_> = diff.functions.iter().filter(|it| it.own.delta() != 0.0).collect();
    if changed.is_empty() {
        return page.heading(&title, "none has changed");
    }
    let note = format!("their own {}, without what they call", metric.name);
    page.list_heading(&title, rows, changed.len(), &note);
    let mut table = change_table([Column::text(noun), Column::place("")]);
    for function in changed.into_iter().take(rows) {
        let (name, _) = diff.describe(function);
        let place =
            Some(diff.defined_at(function)).filter(|place| place != name).unwrap_or_default();
        table.row(figures(&metric.unit, function.own).chain([name.into(), place]));
    }
    page.table(table);
}

fn write_activities(page: &mut Page, diff: &Diff<'_>, metric: &Metric, rows: usize) {
    let changed: Vec<_> = diff.activities.iter().filter(|(_, it)| it.delta() != 0.0).collect();
    if changed.is_empty() {
        return;
    }
    page.list_heading("Activities", rows, changed.len(), &metric.name);
    let mut table = change_table([Column::text("activity")]);
    for (activity, change) in changed.into_iter().take(rows) {
        table.row(figures(&metric.unit, *change).chain([activity.to_string()]));
    }
    page.table(table);
}

fn write_opcodes(page: &mut Page, changes: &OpcodeChanges<'_>, rows: usize) {
    let changed: Vec<_> = changes.opcodes.iter().filter(|(_, it)| it.delta() != 0.0).collect();
    let note = format!("counted; {}", old_to_new("", changes.total));
    page.list_heading(&format!("Opcodes: {}", changes.measure), rows, changed.len(), &note);
    let mut table = change_table([Column::text("opcode")]);
    for (opcode, change) in changed.into_iter().take(rows) {
        table.row(figures("", *change).chain([opcode.to_string()]));
    }
    page.table(table);
}

fn write_aborts(page: &mut Page, diff: &Diff<'_>, rows: usize) {
    let is_news = |pair: &Pair<AbortRow<'_>>| match pair {
        Pair::Stayed { old, new } => old.blacklisted != new.blacklisted,
        _ => true,
    };
    let news: Vec<_> = diff.aborts.iter().copied().filter(is_news).collect();
    if diff.aborts.is_empty() {
        return;
    }
    let stayed = units::count((diff.aborts.len() - news.len()) as u64);
    let note = format!("those that came or went, added up by function; {stayed} stayed");
    page.list_heading("Aborts", rows, news.len(), &note);
    let words = [Column::text("reason"), Column::place("most often at")];
    let mut table = Table::new(&["", "old", "new"], words);
    let count = |row: Option<AbortRow<'_>>| match row {
        Some(row) if row.blacklisted => format!("{}, blacklisted", units::count(row.count)),
        Some(row) => units::count(row.count),
        None => "-".into(),
    };
    for pair in news.into_iter().take(rows) {
        let (_, row) = diff.latest(pair);
        let (reason, place) = (row.first.reason.clone(), row.place.to_string());
        table.row([pair.status().into(), count(pair.before()), count(pair.after()), reason, place]);
    }
    page.table(table);
}
