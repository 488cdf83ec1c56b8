//! Who did the work: processes, threads and kinds of thread.

use rustc_hash::FxHashMap;
use vmscope_analysis::{Grouping, Tally, busiest_kinds, busiest_threads};
use vmscope_model::{Order, Process};

use super::page::{Column, Page, Table, shortened};
use super::{Scale, overview, shown_of, units};
use crate::Report;

pub fn write(page: &mut Page, report: &Report<'_>, scale: Option<Scale<'_>>) {
    if report.profile.processes.len() > 1 {
        write_processes(page, report, scale);
    }
    // The table of kinds is then the report's first, and a census has its threads in its paths.
    if let Some(scale) =
        scale.filter(|_| Grouping::of(report.profile) != Grouping::Kind && !report.is_census())
    {
        write_threads(page, report, scale);
    }
}

fn table(third_figure: &str, words: &[&str]) -> Table {
    let figures = ["self", "", third_figure].map(Column::figure);
    Table::new(figures.into_iter().chain(words.iter().copied().map(Column::text)))
}

fn figures(scale: Scale<'_>, tally: Tally) -> [String; 2] {
    [scale.share(tally), scale.amount(tally)]
}

fn pid(process: &Process) -> String {
    process.pid.map(|pid| pid.to_string()).unwrap_or_default()
}

fn write_processes(page: &mut Page, report: &Report<'_>, scale: Option<Scale<'_>>) {
    let profile = report.profile;
    let label = scale.map_or("no samples".into(), Scale::label);
    page.heading("Processes", &(shown_of(report.rows(), profile.processes.len()) + &label));
    let hosts_differ = !profile.processes.values().is_sorted_by(|a, b| a.host == b.host);
    let costs = FxHashMap::from_iter(report.hot().processes());
    let cost = |id| costs.get(&id).map(|states| states.sum()).unwrap_or_default();
    let mut processes: Vec<_> = profile.processes.iter().collect();
    processes.order_by(|a, b| cost(b.0).amount.total_cmp(&cost(a.0).amount));
    let mut table = table("pid", &["host", "runtime", "command"]);
    for (id, process) in processes.into_iter().take(report.rows()) {
        let host = if hosts_differ { process.host.clone() } else { String::new() };
        let command = shortened(&process.command.join(" "), 80);
        let words = [pid(process), host, overview::runtime(process), command];
        let figures = scale.map(|scale| figures(scale, cost(id))).unwrap_or_default();
        table.row(figures.into_iter().chain(words));
    }
    page.table(table);
}

fn write_threads(page: &mut Page, report: &Report<'_>, scale: Scale<'_>) {
    let profile = report.profile;
    let threads = busiest_threads(report.hot());
    let has_kinds = threads.iter().any(|(id, _)| profile.threads[*id].kind.is_some());
    if !has_kinds && threads.len() <= report.hot().processes().len() {
        return;
    }
    let states = report.hot().states().ranked();
    let has_waiting =
        [true, false].iter().all(|on| states.iter().any(|it| it.0.is_on_cpu() == *on));
    let label = scale.label() + if has_waiting { "; without waiting" } else { "" };
    page.heading("Threads", &(shown_of(report.rows(), threads.len()) + &label));
    // The label is last, where it is not cut: its end may be all that tells two threads apart.
    let mut by_thread = table("pid", &["thread", "kind", "application", "label"]);
    for (id, running) in threads.iter().take(report.rows()) {
        let thread = &profile.threads[*id];
        let pid = (profile.processes.len() > 1).then(|| pid(profile.process_of(*id)));
        let label = thread.label.clone().filter(|label| *label != thread.name);
        let words = [
            pid,
            Some(thread.name.clone()),
            thread.kind.clone(),
            thread.application.clone(),
            label,
        ];
        let words = words.map(Option::unwrap_or_default);
        by_thread.row(figures(scale, *running).into_iter().chain(words));
    }
    page.table(by_thread);

    let kinds = busiest_kinds(profile, &threads);
    if has_kinds && kinds.len() < threads.len() {
        page.heading("Threads by kind", &(shown_of(report.rows(), kinds.len()) + &label));
        let mut by_kind = table("threads", &["kind", "application"]);
        for row in kinds.iter().take(report.rows()) {
            let application = row.application.unwrap_or_default().into();
            let words = [units::count(row.threads), row.kind.into(), application];
            by_kind.row(figures(scale, row.running).into_iter().chain(words));
        }
        page.table(by_kind);
    }
}
