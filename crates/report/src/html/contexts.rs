//! What amounts are charged to, with all that the page's filters and views ask about.

use rustc_hash::FxHashMap;
use serde::Serialize;
use vmscope_analysis::{OwnLines, Position, Waits, awaited};
use vmscope_model::*;

use super::Subject;
use super::shape::{index, line};
use super::stacks::CallTree;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Row {
    thread: u32,
    stack: Option<u32>,
    state: State,
    activity: Option<u32>,
    trace: Option<u32>,
    snapshot: Option<u16>,
    offset: Option<u32>,
    path: Option<u32>,
    awaited: Option<u32>,
    line: Option<u32>,
    is_echo: bool,
}

pub struct Contexts<'a> {
    subject: &'a Subject<'a>,
    tree: &'a CallTree,
    lines: &'a OwnLines<'a>,
    waits: Waits<'a, 'a>,
    /// Only the views of spans and waits ask for a context's line.
    needs_lines: bool,
    rows: Numbering<Row>,
    pub activities: Numbering<Name>,
    pub paths: Numbering<SpanPath>,
    awaited: Numbering<&'a str>,
    places: Vec<SourcePlace>,
    /// Processes may each have a function of their own for one line.
    place_numbers: FxHashMap<(Position<'a>, &'a str), u32>,
}

impl<'a> Contexts<'a> {
    pub fn new(subject: &'a Subject<'a>, tree: &'a CallTree, lines: &'a OwnLines<'a>) -> Self {
        let (profile, waits) = (subject.profile, Waits::new(lines));
        let needs_lines =
            !profile.span_tallies.is_empty() || profile.samples.iter().any(|it| waits.includes(it));
        let (rows, activities, paths, awaited, places, place_numbers) = Default::default();
        Self {
            subject,
            tree,
            lines,
            waits,
            needs_lines,
            rows,
            activities,
            paths,
            awaited,
            places,
            place_numbers,
        }
    }

    pub fn number(&mut self, sample: &Sample) -> u32 {
        let (profile, context) = (self.subject.profile, &sample.context);
        let site = context.site;
        let row = Row {
            thread: index(&profile.threads, context.thread),
            stack: self.tree.number(profile, context.stack),
            state: context.state,
            activity: context.known_activity().map(|it| self.activities.number(&it)),
            trace: self.subject.ranking.trace(profile, site.map(|site| site.trace)),
            snapshot: site.and_then(|site| site.snapshot),
            offset: site.and_then(|site| site.offset),
            path: context.span.map(|path| self.paths.number(&path)),
            awaited: self
                .waits
                .includes(sample)
                .then(|| self.awaited.number(&awaited(profile, context))),
            line: self.needs_lines.then(|| self.line(context)).flatten(),
            is_echo: self.waits.is_echo(sample),
        };
        self.rows.number(&row)
    }

    fn line(&mut self, context: &Context) -> Option<u32> {
        let (profile, place) = (self.subject.profile, self.lines.of_time(context)?);
        let key =
            (Position::of_source(profile, place), profile.functions[place.function].name.as_str());
        Some(*self.place_numbers.entry(key).or_insert_with(|| {
            self.places.push(place);
            self.places.len() as u32 - 1
        }))
    }

    pub fn columns(&self) -> impl Serialize {
        columns!(for row in self.rows.values() => {
            thread: row.thread,
            stack: row.stack,
            state: row.state as u8,
            activity: row.activity,
            trace: row.trace,
            snapshot: row.snapshot,
            offset: row.offset,
            path: row.path,
            awaited: row.awaited,
            line: row.line,
            is_echo: row.is_echo,
        })
    }

    pub fn lines(&self) -> impl Serialize {
        Vec::from_iter(self.places.iter().map(|place| line(self.subject.profile, *place)))
    }

    pub fn awaited(&self) -> impl Serialize {
        let (threads, servers) = (&self.subject.profile.threads, self.waits.servers());
        columns!(for name in self.awaited.values() => {
            name: *name,
            threads: (servers.get(name).into_iter().flat_map(|server| &server.threads))
                .map(|thread| index(threads, *thread))
                .collect::<Vec<_>>(),
        })
    }

    /// Those of one kept span or inventory, as columns.
    pub fn held(&mut self, samples: &[Sample]) -> impl Serialize + use<> {
        let metrics = &self.subject.profile.metrics;
        columns!(for sample in samples.iter().filter(|sample| sample.amount > 0.0) => {
            metric: index(metrics, sample.metric),
            context: self.number(sample),
            amount: sample.amount,
            count: sample.count,
        })
    }
}
