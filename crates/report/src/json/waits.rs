use serde::Serialize;
use vmscope_analysis::{OwnLines, Position, Series, Tally, Wait, Waits};
use vmscope_model::{FunctionId, Gauge, Profile};

use super::{Amount, PlaceRow};

/// Of each server's functions and waits.
const MOST_PARTS: usize = 10;

#[derive(Serialize)]
pub struct Waiting<'a> {
    waits: Vec<WaitRow<'a>>,
    servers: Vec<ServerRow<'a>>,
    mailboxes: Vec<MailboxRow>,
}

#[derive(Serialize)]
struct WaitRow<'a> {
    #[serde(flatten)]
    place: PlaceRow<'a>,
    on: &'a str,
    waited_ns: Amount,
}

#[derive(Serialize)]
struct ServerRow<'a> {
    name: &'a str,
    threads: usize,
    cpu_ns: Amount,
    runnable_ns: Amount,
    idle_ns: Amount,
    functions: Vec<FunctionRow<'a>>,
    waits: Vec<WaitRow<'a>>,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    cpu_ns: Amount,
}

#[derive(Serialize)]
struct MailboxRow {
    thread: Option<u32>,
    at_ns: u64,
    messages: u64,
}

impl<'a> Waiting<'a> {
    pub fn of(profile: &'a Profile, lines: &OwnLines<'a>, top: usize) -> Self {
        let wait = |wait: &Wait<'a>| WaitRow {
            place: PlaceRow::of(profile, wait.place),
            on: wait.on,
            waited_ns: Amount(wait.tally.amount),
        };
        let function = |&(id, tally): &(FunctionId, Tally)| {
            let Position { file, line } = Position::of_function(profile, id);
            FunctionRow {
                name: &profile.functions[id].name,
                file,
                line,
                cpu_ns: Amount(tally.amount),
            }
        };
        let waits = Waits::new(lines);
        let (rows, mut servers) = (waits.all(), waits.servers());
        let servers = rows.iter().filter_map(|row| servers.remove_entry(row.on)).take(top);
        let servers = servers.map(|(name, server)| ServerRow {
            name,
            threads: server.threads.len(),
            cpu_ns: Amount(server.running.amount),
            runnable_ns: Amount(server.runnable.amount),
            idle_ns: Amount(server.idle.amount),
            functions: server.functions.iter().take(MOST_PARTS).map(function).collect(),
            waits: server.waits.iter().take(MOST_PARTS).map(wait).collect(),
        });
        let mailboxes =
            Series::all(profile, Gauge::MAILBOX).into_iter().take(top).flat_map(|series| {
                let thread = series.thread.map(|id| id.0);
                series.points.into_iter().map(move |(at_ns, messages)| MailboxRow {
                    thread,
                    at_ns,
                    messages,
                })
            });
        Self {
            servers: servers.collect(),
            waits: rows.iter().take(top).map(wait).collect(),
            mailboxes: mailboxes.collect(),
        }
    }
}
