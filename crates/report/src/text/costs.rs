//! The tables that come from samples.

use rustc_hash::FxHashMap;
use vmscope_analysis::*;
use vmscope_model::*;

use super::page::{Column, Page, Table, shortened};
use super::{Scale, activities, callers, units};
use crate::{Report, Sort};

const BAR_WIDTH: f64 = 30.0;
/// After a longer path, a line's text goes below it.
const LONGEST_PLACE_BESIDE_TEXT: usize = 32;
/// How many other metrics get a column in the table of functions.
const OTHER_METRICS: usize = 3;
/// Less of the JIT compiler's memory than this part of a line's is not worth a mark.
const NOTABLE_COMPILING: f64 = 0.1;

pub fn write(page: &mut Page, report: &Report<'_>, scale: Scale<'_>) {
    let states = report.hot().states();
    let has_states = states.ranked().iter().any(|(state, _)| *state != State::Unknown);
    // What a level was allocated in, or that all waiting is waiting, tells nothing.
    let has_states =
        has_states && !report.is_level() && ![Metric::WAITED, IDLE].contains(&&*scale.metric.name);
    if has_states {
        write_states(page, report, &states, scale);
    }
    // With a single state, every row would say the same.
    let shows_state = has_states && states.ranked().len() > 1;
    let callers = report.callers();
    write_functions(page, report, &callers, scale, shows_state);
    callers::write_paths(page, report, &callers, scale);
    write_lines(page, report, scale, "Hottest lines", shows_state);
    activities::write(page, report, &callers, scale);
    let allocated =
        report.profile.metric(Metric::ALLOCATED).filter(|id| Some(*id) != report.metric);
    let report = Report { metric: allocated, ..*report };
    if let Some(scale) = Scale::of(&report) {
        write_lines(page, &report, scale, "Lines that allocate most", false);
    }
}

fn meaning(state: State) -> &'static str {
    match state {
        State::Compiled => "running the JIT compiler's machine code",
        State::Interpreted => "running bytecode",
        State::Native => "in built-ins and foreign code",
        State::Gc => "collecting garbage",
        State::Compiling => "in the JIT compiler itself",
        State::Waiting => "not running",
        State::Runnable => "ready to run, but not on a CPU",
        State::Unknown => "could not be told",
    }
}

fn write_states(page: &mut Page, report: &Report<'_>, states: &ByState, scale: Scale<'_>) {
    page.heading("States of the VM", &scale.label());
    let mut table = Table::new(&["", ""], ["", "", ""].map(Column::text));
    for (state, tally) in states.ranked() {
        let bar = "█".repeat((tally.share_of(scale.whole) * BAR_WIDTH).round() as usize);
        let (share, amount) = (scale.share(tally), scale.amount(tally));
        table.row([share, amount, state.name().into(), bar, meaning(state).into()]);
        if state == State::Runnable {
            for sentence in throttling(report.profile).into_iter().take(report.rows()) {
                table.note(sentence.into());
            }
        }
    }
    for (reason, states) in report.hot().unknown_reasons() {
        let (share, amount) = (scale.share(states.sum()), scale.amount(states.sum()));
        table.row([share, amount, String::new(), String::new(), format!("- {reason}")]);
    }
    page.table(table);
}

/// `compiled`, or `61% interpreted` if it is not nearly all.
pub fn main_state(states: &ByState) -> String {
    match states.ranked().first().map(|(state, tally)| (state.name(), tally.share_of(states.sum())))
    {
        Some((name, 0.95..)) => name.into(),
        Some((name, share)) => format!("{} {name}", units::whole_percent(share)),
        None => String::new(),
    }
}

fn write_functions(
    page: &mut Page,
    report: &Report<'_>,
    callers: &Callers<'_>,
    scale: Scale<'_>,
    shows_state: bool,
) {
    let profile = report.profile;
    let functions = report.sorted_functions(report.hot());
    if functions.is_empty() {
        return;
    }
    let others: Vec<(&Metric, FxHashMap<FunctionId, Cost>)> = (profile.metrics.iter())
        .filter(|(id, metric)| Some(*id) != report.metric && !is_beside_time(metric))
        .map(|(id, metric)| (metric, FxHashMap::from_iter(Hot::new(profile, id).functions())))
        .filter(|(_, costs)| !costs.is_empty())
        .take(OTHER_METRICS)
        .collect();
    let grouping = Grouping::of(profile);
    let order = if report.sort == Sort::Total { "by total, which" } else { "total" };
    let note = format!("{}; {order} includes what it calls", scale.label());
    let title = format!("Hottest {}", grouping.plural());
    page.list_heading(&title, report.rows(), functions.len(), &note);
    let figures = ["self", "", "total"].into_iter().chain(others.iter().map(|it| &*it.0.name));
    let words = [Column::text("state"), Column::text(grouping.noun()), Column::place("")];
    let mut table = Table::new(&Vec::from_iter(figures), words);
    let (payers, activities) = (callers.payers(), report.hot().function_activities());
    for (id, Cost { own, total }) in functions.iter().take(report.rows()) {
        let others = others.iter().map(|(metric, costs)| {
            let amount = costs.get(id).map_or(0.0, |cost| cost.own.sum().amount);
            let is_uncounted = metric.name == Metric::CALLS
                && crate::is_uncounted(&profile.functions[*id], amount);
            if is_uncounted { String::new() } else { units::amount(metric, amount) }
        });
        let state = if shows_state { main_state(own) } else { String::new() };
        let place = defined_at(profile, *id);
        let name = profile.functions[*id].name.clone();
        let place = if place == name { String::new() } else { place };
        let figures = [scale.share(own.sum()), scale.amount(own.sum()), scale.share(*total)];
        table.row(figures.into_iter().chain(others).chain([state, name, place]));
        // The table of lines has them for the user's functions.
        if profile.functions[*id].kind != FunctionKind::Script || grouping != Grouping::Function {
            activities::note(&mut table, activities.get(id), own.sum());
        }
        callers::note_payments(&mut table, profile, payers.get(id), own.sum());
    }
    let stackless = report.hot().by(|context| context.stack.is_none().then_some(()));
    if let Some(tally) = stackless.first().map(|(_, states)| states.sum()) {
        let figures = [scale.share(tally), scale.amount(tally)];
        let blanks = std::iter::repeat_n(String::new(), others.len() + 2);
        table.row(figures.into_iter().chain(blanks).chain(["(no stack)".into()]));
    }
    page.table(table);
}

pub fn write_lines(
    page: &mut Page,
    report: &Report<'_>,
    scale: Scale<'_>,
    title: &str,
    shows_state: bool,
) {
    let profile = report.profile;
    let mut rows = report.hot().lines();
    rows.retain(|(_, cost)| cost.own.sum().amount > 0.0);
    if rows.is_empty() {
        return;
    }
    let (all, mut note) = (rows.len(), scale.label());
    rows.truncate(report.rows());
    if rows.iter().any(|(key, _)| key.lines.first < key.lines.last) {
        note += "; a range is compiled code that cannot be told apart";
    }
    page.list_heading(title, report.rows(), all, &note);
    let words = [Column::text("state"), Column::place("line"), Column::text("")];
    let mut table = Table::new(&["self", ""], words);
    let place = |SourceLines { source, lines: Lines { first, last } }| {
        let end = if first < last { format!("-{last}") } else { String::new() };
        format!("{}:{first}{end}", profile.sources[source].name)
    };
    let text_fits = rows.iter().all(|(key, _)| place(*key).len() <= LONGEST_PLACE_BESIDE_TEXT);
    let activities = report.hot().line_activities();
    for (key, Cost { own, .. }) in rows {
        let state = match own[State::Compiling].share_of(own.sum()) {
            share @ NOTABLE_COMPILING.. if scale.metric.name == Metric::ALLOCATED => {
                format!("{} the JIT compiler's", units::whole_percent(share))
            }
            _ if shows_state => main_state(&own),
            _ => String::new(),
        };
        let cells = [scale.share(own.sum()), scale.amount(own.sum()), state, place(key)];
        let text = line_text(profile, key.source, key.lines.first);
        let text = text.map(|text| shortened(text.trim(), 70));
        table.row(cells.into_iter().chain(text.clone().filter(|_| text_fits)));
        if let Some(text) = text.filter(|_| !text_fits) {
            table.note(format!("| {text}"));
        }
        activities::note(&mut table, activities.get(&key), own.sum());
    }
    page.table(table);
}
