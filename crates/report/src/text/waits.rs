//! Who waits where, and what those that they wait for are doing.

use std::collections::BTreeMap;

use vmscope_analysis::{OwnLines, Series, Server, Tally, Wait, Waits, defined_at};
use vmscope_model::{Gauge, Order, Profile};

use super::page::{Column, DIM, Page, Table, shortened};
use super::sparkline::sparkline;
use super::{places, units};
use crate::Report;

/// Of all waiting, unless the user asks for a number of rows.
const LEAST_ROW: f64 = 0.001;
/// Of a server's time.
const NOTABLE_PART: f64 = 0.1;
const MOST_PARTS: usize = 3;
const LONGEST_CHAIN: usize = 6;
/// Unless the user asks for more rows, or fewer.
const MAILBOXES: usize = 5;

pub fn write<'a>(page: &mut Page, report: &Report<'a>, lines: &OwnLines<'a>) {
    let profile = report.profile;
    let waits = Waits::new(lines);
    let (rows, idle) = (waits.all(), waits.idle());
    let mut mailboxes = Series::all(profile, Gauge::MAILBOX);
    mailboxes.retain(|series| series.peak() > 0);
    if !rows.is_empty() || idle.amount > 0.0 {
        let whole: Tally = rows.iter().map(|wait| wait.tally).sum();
        let is_shown =
            |wait: &&Wait<'_>| report.top.is_some() || wait.tally.share_of(whole) >= LEAST_ROW;
        let shown: Vec<_> = rows.iter().filter(is_shown).take(report.rows()).collect();
        let note = match rows.len() {
            0 => "none".into(),
            _ => format!("{} in all, added up over all who waited", units::time(whole.amount)),
        };
        page.list_heading("Waits", shown.len(), rows.len(), &note);
        let words = [Column::text("on"), Column::place("at"), Column::text("")];
        let mut table = Table::new(&["waited", ""], words);
        let mut chain = Chain { profile, servers: waits.servers(), mailboxes: &mailboxes };
        for wait in shown {
            let share = units::percent(wait.tally.share_of(whole));
            let (time, place) = (units::time(wait.tally.amount), wait.position.to_string());
            let function = wait.place.map(|it| places::function(profile, it)).unwrap_or_default();
            table.row([share, time, wait.on.into(), place, function]);
            if let Some(text) = wait.place.and_then(|it| places::quoted(profile, it)) {
                table.note(text);
            }
            chain.follow(&mut table, wait.on, 0);
        }
        page.table(table);
    }
    if idle.amount > 0.0 {
        let time = units::time(idle.amount);
        page.line(&[(DIM, &format!("  Apart from that, idle servers waited {time} for work."))]);
    }
    write_mailboxes(page, report, &mailboxes);
}

struct Chain<'a, 'm> {
    profile: &'a Profile,
    /// Those that have not been described yet.
    servers: BTreeMap<&'a str, Server<'a>>,
    mailboxes: &'m [Series],
}

impl Chain<'_, '_> {
    fn follow(&mut self, table: &mut Table, name: &str, depth: usize) {
        let Some(server) = self.servers.remove(name) else { return };
        let (indent, whole) = ("  ".repeat(depth), server.whole());
        let is_notable = |tally: Tally| tally.share_of(whole) >= NOTABLE_PART;
        let percent = |tally: Tally| format!("{:>4}", units::whole_percent(tally.share_of(whole)));
        let mut states = server_states(&server);
        let is_own = |it: &&Series| it.thread.is_some_and(|id| server.threads.contains(&id));
        if let Some(mailbox) = self.mailboxes.iter().find(is_own) {
            let peak = units::counted(mailbox.peak(), "message");
            states.push(format!("up to {peak} in its mailbox"));
        }
        if states.is_empty() {
            return;
        }
        let many = match server.threads.len() {
            1 => String::new(),
            threads => format!(" ({} of them)", units::count(threads as u64)),
        };
        table.note(format!("{indent}{}{many}: {}", shortened(name, 60), states.join(", ")));
        for (rank, (id, tally)) in server.functions.iter().take(MOST_PARTS).enumerate() {
            if is_notable(if rank == 0 { server.running } else { *tally }) {
                let name = shortened(&self.profile.functions[*id].name, 60);
                let place = defined_at(self.profile, *id);
                table.note(format!("{indent}  {} running {name}  {place}", percent(*tally)));
            }
        }
        for wait in server.waits.iter().take(MOST_PARTS).filter(|wait| is_notable(wait.tally)) {
            let (on, at) = (shortened(wait.on, 60), places::at(self.profile, wait.place));
            table.note(format!("{indent}  {} waiting on {on}{at}", percent(wait.tally)));
            if depth < LONGEST_CHAIN {
                self.follow(table, wait.on, depth + 2);
            }
        }
    }
}

/// Such as `97% running`, largest first.
pub fn server_states(server: &Server<'_>) -> Vec<String> {
    let waiting = server.waits.iter().map(|wait| wait.tally).sum();
    let states = [
        (server.running, "running"),
        (waiting, "waiting"),
        (server.runnable, "runnable"),
        (server.idle, "idle"),
    ];
    let mut states = Vec::from(states.map(|(tally, word)| (tally.share_of(server.whole()), word)));
    states.retain(|(share, _)| *share >= 0.005);
    states.order_by(|a, b| b.0.total_cmp(&a.0));
    states.iter().map(|(share, word)| format!("{} {word}", units::whole_percent(*share))).collect()
}

fn write_mailboxes(page: &mut Page, report: &Report<'_>, mailboxes: &[Series]) {
    if mailboxes.is_empty() {
        return;
    }
    let (profile, most) = (report.profile, report.top.unwrap_or(MAILBOXES));
    page.list_heading("Mailboxes", most, mailboxes.len(), "messages that wait");
    let mut table =
        Table::new(&["most", "last"], ["over the run", "thread", "label"].map(Column::text));
    for series in mailboxes.iter().take(most) {
        let thread = series.thread.map(|id| &profile.threads[id]);
        let name = thread.map(|it| it.name.clone()).unwrap_or_default();
        let label =
            thread.and_then(|it| it.label.clone().or(it.kind.clone())).filter(|it| *it != name);
        let words =
            [sparkline(&series.points, 0, profile.duration_ns), name, label.unwrap_or_default()];
        table.row([series.peak(), series.last()].map(units::count).into_iter().chain(words));
    }
    page.table(table);
}
