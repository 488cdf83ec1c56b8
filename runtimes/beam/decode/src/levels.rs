//! Gauges, and inventories of who holds a VM's memory.

use vmscope_beam_agent::wire::identity::Identity;
use vmscope_beam_agent::wire::note::{Note, Totals};
use vmscope_model::*;

use crate::output::Output;
use crate::threads::Threads;

/// The step that stands for many processes, or many tables.
const FOLDED: &str = "[*]";
const NO_APPLICATION: &str = "(no application)";
/// The first step to what no process holds, and the name of its thread.
const VM: &str = "VM";

/// The figure of the VM's that some bytes are a part of.
#[derive(Clone, Copy, PartialEq)]
enum Account {
    Processes,
    Tables,
    Binaries,
    /// Binaries too, but judged from a few messages or keys.
    EstimatedBinaries,
}

struct Row {
    thread: ThreadId,
    path: Vec<String>,
    count: u64,
    account: Account,
    bytes: f64,
}

/// The inventory that is arriving.
#[derive(Default)]
pub struct Levels {
    rows: Vec<Row>,
    /// The row that parts belong to. `None` while they are left out.
    holder: Option<usize>,
    vm: Option<ThreadId>,
    pub inventories: usize,
}

impl Levels {
    pub fn note(
        &mut self,
        note: Note<'_>,
        threads: &mut Threads,
        out: &mut Output<'_>,
    ) -> Option<()> {
        match note {
            Note::Heap { at_ns, bytes } => gauge(Gauge::HEAP, at_ns, None, bytes, out),
            Note::Mailbox { at_ns, process, messages, identity } => {
                threads.advance(at_ns);
                if let Some(known) = threads.identify(process, Identity::read(identity)?, out) {
                    gauge(Gauge::MAILBOX, at_ns, Some(known.id), messages, out);
                }
            }
            Note::Holder { count, process, identity } => {
                self.begin_holder(count, process, Identity::read(identity)?, threads, out);
            }
            Note::Part { kind, name, bytes } => self.add_part(kind, name, bytes as f64)?,
            Note::Inventory { at_ns, totals } => self.finish(at_ns, totals, out),
            _ => return None,
        }
        Some(())
    }

    fn begin_holder(
        &mut self,
        count: u64,
        process: u64,
        identity: Identity,
        threads: &mut Threads,
        out: &mut Output<'_>,
    ) {
        let found = match process {
            0 => Some(threads.pool(identity, out)),
            _ => threads.identify(process, identity, out).map(|it| (it.id, it.who.clone())),
        };
        self.holder = found.map(|(thread, who)| {
            let Thread { kind, application, .. } = who.thread(out.process);
            let path = vec![
                application.unwrap_or(NO_APPLICATION.into()),
                kind.unwrap_or_default(),
                if process == 0 { FOLDED.into() } else { who.among_its_kind() },
            ];
            self.rows.push(Row { thread, path, count, account: Account::Processes, bytes: 0.0 });
            self.rows.len() - 1
        });
    }

    fn add_part(&mut self, kind: &str, name: &str, bytes: f64) -> Option<()> {
        let Some(holder) = self.holder.map(|at| &mut self.rows[at]) else { return Some(()) };
        let name = if name.is_empty() { FOLDED } else { crate::names::alias(name) };
        let table = &format!("ETS table {name}");
        let (steps, account): (&[&str], _) = match kind {
            "process" => {
                holder.bytes += bytes;
                return Some(());
            }
            "heap" | "mailbox" | "dictionary" => (&[kind], Account::Processes),
            "binaries" => (&[kind], Account::Binaries),
            "mailbox_binaries" => (&["mailbox", "binaries"], Account::EstimatedBinaries),
            "table" => (&[table], Account::Tables),
            "table_binaries" => (&[table, "binaries"], Account::EstimatedBinaries),
            _ => return None,
        };
        let path = holder.path.iter().cloned().chain(steps.iter().map(|&it| it.into())).collect();
        let row = Row { thread: holder.thread, path, count: 0, account, bytes };
        self.rows.push(row);
        Some(())
    }

    /// Scales an account down to `most`, and gives what is left of that.
    fn fit(&mut self, account: Account, most: f64) -> f64 {
        let sum: f64 = self.rows.iter().filter(|it| it.account == account).map(|it| it.bytes).sum();
        for row in self.rows.iter_mut().filter(|it| it.account == account && sum > most) {
            row.bytes = (row.bytes * most / sum).floor();
        }
        (most - sum).max(0.0)
    }

    /// The totals were read first, and the node has gone on since. A binary may have many holders.
    fn finish(&mut self, at_ns: u64, totals: Totals, out: &mut Output<'_>) {
        let Totals { all, processes, binaries, tables, atoms, code, persistent_terms } = totals;
        let other = all.saturating_sub(processes + binaries + tables + atoms + code);
        let persistent_terms = persistent_terms.min(other);
        let unclaimed = self.fit(Account::Binaries, binaries as f64);
        let rest = [
            ("other binaries", self.fit(Account::EstimatedBinaries, unclaimed)),
            ("other process memory", self.fit(Account::Processes, processes as f64)),
            ("other ETS memory", self.fit(Account::Tables, tables as f64)),
            ("atoms", atoms as f64),
            ("code", code as f64),
            ("persistent terms", persistent_terms as f64),
            ("its own structures", (other - persistent_terms) as f64),
        ];
        let vm = *self.vm.get_or_insert_with(|| out.builder.thread(Thread::named(out.process, VM)));
        let rest = rest.map(|(name, bytes)| (vm, vec![VM.into(), name.into()], 0, bytes));
        let rows = self.rows.drain(..).map(|row| (row.thread, row.path, row.count, row.bytes));

        gauge(Gauge::HEAP, at_ns, None, all, out);
        let (at_ns, metric) = (out.since_start_ns(at_ns), out.builder.metric(Metric::retained()));
        let mut samples = Vec::new();
        for (thread, path, count, amount) in rows.chain(rest).filter(|row| row.3 > 0.0) {
            let stack = path.iter().fold(None, |stack, step| {
                let frame = Frame::of(out.marker(step));
                Some(out.builder.stack(stack, frame))
            });
            let context = Context::new(thread, stack, State::Unknown);
            samples.push(Sample { at_ns, context, metric, count, amount });
        }
        out.builder.push(Fact::Inventory(Inventory {
            at_ns,
            process: out.process,
            metric,
            samples,
        }));
        (self.holder, self.inventories) = (None, self.inventories + 1);
    }

    pub fn held(&self) -> impl Iterator<Item = ThreadId> {
        self.rows.iter().map(|row| row.thread).chain(self.vm)
    }
}

fn gauge(name: &str, at_ns: u64, thread: Option<ThreadId>, value: u64, out: &mut Output<'_>) {
    let (at_ns, name) = (out.since_start_ns(at_ns), Name::new(name));
    out.builder.advance(at_ns);
    out.builder.push(Fact::Gauge(Gauge { at_ns, process: out.process, thread, name, value }));
}
