//! Which threads, and which kinds of thread, are busy.

use rustc_hash::FxHashMap;
use vmscope_model::{Order, Profile, Thread, ThreadId, distinct};

use crate::{Hot, Tally, kind_of};

/// The threads of one kind, in all processes.
pub struct KindRow<'a> {
    pub kind: &'a str,
    /// If all of them have the same.
    pub application: Option<&'a str>,
    pub threads: u64,
    pub running: Tally,
}

/// By their amounts without waiting, of which an idle thread has the most, unless that is all.
pub fn busiest_threads(hot: Hot<'_>) -> Vec<(ThreadId, Tally)> {
    let running = hot.by(|context| context.state.is_on_cpu().then_some(context.thread));
    let running = if running.is_empty() { hot.threads() } else { running };
    running.into_iter().map(|(thread, states)| (thread, states.sum())).collect()
}

/// What the processes say about a limit on their CPU time, each sentence once.
pub fn throttling(profile: &Profile) -> Vec<&str> {
    let settings = profile.processes.values().filter_map(|it| it.setting("cgroup throttling"));
    distinct(settings.collect())
}

/// Adds up the rows of [`busiest_threads`].
pub fn busiest_kinds<'a>(profile: &'a Profile, threads: &[(ThreadId, Tally)]) -> Vec<KindRow<'a>> {
    let mut kinds = FxHashMap::default();
    for (id, running) in threads {
        let thread: &Thread = &profile.threads[*id];
        let (kind, application) = (kind_of(thread), thread.application.as_deref());
        let empty = KindRow { kind, application, threads: 0, running: Tally::default() };
        let row = kinds.entry(kind).or_insert(empty);
        row.application = row.application.filter(|it| application == Some(it));
        row.threads += 1;
        row.running += *running;
    }
    let mut rows: Vec<_> = kinds.into_values().collect();
    rows.order_by(|a, b| b.running.amount.total_cmp(&a.running.amount).then(a.kind.cmp(b.kind)));
    rows
}
