//! Draws the view of a node's processes.

use vmscope_report::text::{printable, units};

use super::lines::{self, DIM, Line, PLAIN, plain, right_aligned};
use super::sums::Sums;
use super::threads::{self, Censuses, Order};

const FIGURES: [(&str, usize); 4] =
    [("CPU", 6), ("Reductions/s", 13), ("Mailbox", 9), ("Memory", 8)];

pub fn draw(
    censuses: &Censuses,
    sums: &Sums,
    order: Order,
    [width, height]: [usize; 2],
) -> Vec<Line> {
    let has_several = censuses.all().len() > 1;
    let nodes = censuses.all().iter().map(|(name, census)| {
        let name = if has_several { format!("{name}: ") } else { String::new() };
        let text =
            format!("{name}{} processes; schedulers {}", census.thread_count, census.schedulers);
        plain(printable(&text))
    });
    let titles = FIGURES.into_iter().zip(Order::ALL).map(|((title, width), column)| {
        right_aligned(&format!("{}{title}", if column == order { "▼" } else { "" }), width)
    });
    let widths = Vec::from_iter(FIGURES.into_iter().map(|(_, width)| width).chain([14, width]));
    let titles =
        lines::reversed(lines::row(titles.chain(["Application", "Process"].map(plain)), &widths));
    let rows = censuses.rows(&sums.threads, order).into_iter().take(height);
    let rows = rows.map(|row| lines::row(cells(row, sums.duration_ns, has_several), &widths));
    nodes.take(height / 3).chain([titles]).chain(rows).collect()
}

fn cells(row: threads::Row, duration_ns: u64, with_vm: bool) -> impl Iterator<Item = Line> {
    let threads::Row { vm, thread, cpu_ns, levels } = row;
    let levels = levels.map(|[reductions, messages, bytes]| {
        [units::count(reductions as u64), units::count(messages as u64), units::bytes(bytes)]
    });
    let cpu = units::percent(cpu_ns / duration_ns.max(1) as f64);
    let figures = [cpu].into_iter().chain(levels.unwrap_or_default());
    let kind = thread.kind.filter(|kind| !thread.name.contains(kind));
    let details: Vec<_> =
        [thread.label, kind, with_vm.then_some(vm)].into_iter().flatten().collect();
    let process = vec![
        (PLAIN, printable(&thread.name)),
        (DIM, format!("  {}", printable(&details.join("  ")))),
    ];
    let words = [plain(printable(&thread.application.unwrap_or_default())), process];
    figures.zip(FIGURES).map(|(text, (_, width))| right_aligned(&text, width)).chain(words)
}
