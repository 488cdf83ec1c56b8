//! Who did the work: processes, threads and kinds of thread.

use rustc_hash::FxHashMap;
use vmscope_analysis::{Grouping, Tally, busiest_kinds, busiest_threads};
use vmscope_model::Order;

use super::page::{Column, Page, Table, shortened};
use super::{Scale, overview, pid, units};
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

fn figures(scale: Scale<'_>, tally: Tally) -> [String; 2] {
    [scale.share(tally), scale.amount(tally)]
}

fn write_processes(page: &mut Page, report: &Report<'_>, scale: Option<Scale<'_>>) {
    let profile = report.profile;
    let label = scale.map_or("no samples".into(), Scale::label);
    page.list_heading("Processes", report.rows(), profile.processes.len(), &label);
    let hosts_differ = !profile.processes.values().is_sorted_by(|a, b| a.host == b.host);
    let costs = FxHashMap::from_iter(report.hot().processes());
    let cost = |id| costs.get(&id).map(|states| states.sum()).unwrap_or_default();
    let mut processes: Vec<_> = profile.processes.iter().collect();
    processes.order_by(|a, b| cost(b.0).amount.total_cmp(&cost(a.0).amount));
    let mut table =
        Table::new(&["self", "", "pid"], ["host", "runtime", "command"].map(Column::text));
    for (id, process) in processes.into_iter().take(report.rows()) {
        let host = if hosts_differ { process.host.clone() } else { String::new() };
        let command = shortened(&process.command.join(" "), 80);
        let words = [pid(profile, process), host, overview::runtime(process), command];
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
    page.list_heading("Threads", report.rows(), threads.len(), &label);
    // The label is last, where it is not cut: its end may be all that tells two threads apart.
    let words = ["thread", "kind", "application", "label"].map(Column::text);
    let mut by_thread = Table::new(&["self", "", "pid"], words);
    for (id, running) in threads.iter().take(report.rows()) {
        let thread = &profile.threads[*id];
        let label = thread.label.clone().filter(|label| *label != thread.name);
        let [kind, application, label] =
            [thread.kind.clone(), thread.application.clone(), label].map(Option::unwrap_or_default);
        let pid = pid(profile, profile.process_of(*id));
        let words = [pid, thread.name.clone(), kind, application, label];
        by_thread.row(figures(scale, *running).into_iter().chain(words));
    }
    page.table(by_thread);

    let kinds = busiest_kinds(profile, &threads);
    if has_kinds && kinds.len() < threads.len() {
        page.list_heading("Threads by kind", report.rows(), kinds.len(), &label);
        let mut by_kind =
            Table::new(&["self", "", "threads"], ["kind", "application"].map(Column::text));
        for row in kinds.iter().take(report.rows()) {
            let application = row.application.unwrap_or_default().into();
            let words = [units::count(row.threads), row.kind.into(), application];
            by_kind.row(figures(scale, row.running).into_iter().chain(words));
        }
        page.table(by_kind);
    }
}
