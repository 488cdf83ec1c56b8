//! pprof's protobuf.

use std::io::Read;

use prost::Message;
use rustc_hash::FxHashMap;
use vmscope_model::{
    Clock, Context, Frame, Method, Metric, MetricId, Name, Profile, Run, Sample, State, Thread,
    ThreadId,
};

use super::fields::{PPROF_BYTES, damaged, next_field};
use super::locations::{locations, text};
use super::{ImportError, Imported, survey};
use crate::proto;

/// A profile often starts with a newline, as text may, so this looks for control characters in
/// the places where a profile has them.
pub fn is_pprof(mut head: &[u8]) -> bool {
    let mut has_empty_string = false;
    while let Some(field) = next_field(&mut head) {
        match (field.tag, field.content) {
            (proto::SAMPLE_TAG, _) => return true,
            (1..=5 | 11, []) => {}
            (1..=5 | 11, content) => return matches!(content, [0x08 | 0x10, ..]),
            // The string table starts with the empty string.
            (6, []) => has_empty_string = true,
            (6, _) => return has_empty_string,
            _ => {}
        }
    }
    false
}

pub fn read(input: &mut dyn Read, name: &str) -> Result<Profile, ImportError> {
    let mut bytes = Vec::new();
    PPROF_BYTES.check(input.take(PPROF_BYTES.most as u64 + 1).read_to_end(&mut bytes)?)?;
    survey::check(&bytes)?;
    let tables = read_tables(&bytes)?;
    let mut reader = Reader::new(&tables, name)?;
    for sample in survey::entries(&bytes, proto::SAMPLE_TAG) {
        reader.sample(&sample?)?;
    }
    Ok(reader.imported.builder.finish())
}

/// Everything but the samples, which may come before what they refer to.
fn read_tables(mut rest: &[u8]) -> Result<proto::Profile, ImportError> {
    let mut tables = proto::Profile::default();
    while let Some(field) = next_field(&mut rest) {
        if field.tag != proto::SAMPLE_TAG {
            tables.merge(field.whole).map_err(damaged)?;
        }
    }
    Ok(tables)
}

fn nanoseconds_in(unit: &str) -> Option<f64> {
    match unit.trim_end_matches('s') {
        "nanosecond" | "n" => Some(1.0),
        "microsecond" | "u" => Some(1e3),
        "millisecond" | "m" => Some(1e6),
        "second" => Some(1e9),
        _ => None,
    }
}

/// One of each sample's values.
struct Column {
    position: usize,
    metric: Metric,
    factor: f64,
}

/// The default type comes first. Go's names become vmscope's.
fn columns(tables: &proto::Profile) -> Result<(Vec<Column>, Clock), ImportError> {
    let mut types: Vec<_> = tables.sample_type.iter().enumerate().collect();
    let default = types.iter().position(|(_, kind)| kind.name == tables.default_sample_type);
    let last = types.len().checked_sub(1).ok_or_else(|| damaged("it has no sample type"))?;
    types[..=default.unwrap_or(last)].rotate_right(1);

    let (mut columns, mut clock) = (Vec::<Column>::new(), Clock::Cpu);
    for (position, kind) in types {
        let (name, unit) = (text(tables, kind.name)?, text(tables, kind.unit)?);
        let is_taken = |name: &str| columns.iter().any(|column| column.metric.name == name);
        let factor = nanoseconds_in(&unit);
        let known = match (&*name, factor) {
            ("cpu" | "wall" | "time", Some(_)) if !is_taken(Metric::TIME) => {
                clock = if name == "wall" { Clock::Wall } else { Clock::Cpu };
                Metric::TIME
            }
            (proto::ALLOCATED, _) if unit == "bytes" => Metric::ALLOCATED,
            ("", _) => "value",
            (name, _) => name,
        };
        let name = if is_taken(known) { format!("{known}-{position}") } else { known.into() };
        let unit = if factor.is_some() { "ns".into() } else { unit.into() };
        let method = if name == Metric::CALLS { Method::Counted } else { Method::Sampled };
        let metric = Metric { name, unit, method };
        columns.push(Column { position, metric, factor: factor.unwrap_or(1.0) });
    }
    Ok((columns, clock))
}

struct Reader<'a> {
    tables: &'a proto::Profile,
    name: &'a str,
    imported: Imported,
    columns: Vec<(MetricId, Column)>,
    /// Which value says how many samples the time rests on.
    count_position: Option<usize>,
    /// Outermost first.
    locations: FxHashMap<u64, Vec<Frame>>,
    threads: FxHashMap<Option<i64>, ThreadId>,
    /// By their place in the string table, since many samples can share a long one.
    activities: FxHashMap<i64, Name>,
}

impl<'a> Reader<'a> {
    fn new(tables: &'a proto::Profile, name: &'a str) -> Result<Self, ImportError> {
        let (mut columns, clock) = columns(tables)?;
        let find = |name| columns.iter().position(|column| column.metric.name == name);
        let counts = find(Metric::TIME).and(find("samples"));
        let count_position = counts.map(|at| columns.remove(at).position);
        let started_unix_ns = tables.time_nanos.try_into().unwrap_or(0);
        let mut imported =
            Imported::new("pprof", name, Run { started_unix_ns, clock, ..Run::default() });
        imported.builder.advance(tables.duration_nanos.try_into().unwrap_or(0));
        let define = |column: Column| (imported.builder.metric(column.metric.clone()), column);
        let columns = columns.into_iter().map(define).collect();
        let locations = locations(tables, &mut imported)?;
        let (threads, activities) = Default::default();
        Ok(Self { tables, name, imported, columns, count_position, locations, threads, activities })
    }

    fn sample(&mut self, sample: &proto::Sample) -> Result<(), ImportError> {
        let mut context = self.labels(&sample.label)?;
        let builder = &mut self.imported.builder;
        let frames = sample.location_id.iter().rev().flat_map(|id| &self.locations[id]);
        context.stack = frames.fold(None, |caller, frame| Some(builder.stack(caller, *frame)));
        for (metric, column) in &self.columns {
            let amount = sample.value[column.position] as f64 * column.factor;
            let counts = self.count_position.filter(|_| column.metric.name == Metric::TIME);
            let count = counts.map_or(0, |position| sample.value[position] as u64);
            if amount > 0.0 {
                builder.sample(Sample { at_ns: 0, context, metric: *metric, count, amount });
            }
        }
        Ok(())
    }

    fn labels(&mut self, labels: &[proto::Label]) -> Result<Context, ImportError> {
        let string = |index: i64| self.tables.string_table.get(index as usize).map(Vec::as_slice);
        let value = |key: &str| {
            labels.iter().find(|label| string(label.key) == Some(key.as_bytes())).map(|it| it.text)
        };
        let state = value(proto::STATE_LABEL).and_then(string);
        let state = State::ALL.into_iter().find(|known| Some(known.name().as_bytes()) == state);
        let index = value(proto::THREAD_LABEL);
        let thread = match self.threads.get(&index) {
            Some(thread) => *thread,
            None => {
                let name = index.map_or(Ok(self.name.into()), |index| text(self.tables, index))?;
                let thread = Thread::named(self.imported.process, name);
                *self.threads.entry(index).or_insert(self.imported.builder.thread(thread))
            }
        };
        // Without a state, the label is another writer's and means something else.
        let activity = match value(proto::ACTIVITY_LABEL).filter(|_| state.is_some()) {
            Some(index) if self.activities.contains_key(&index) => Some(self.activities[&index]),
            Some(index) => {
                let activity = Name::new(&text(self.tables, index)?);
                Some(*self.activities.entry(index).or_insert(activity))
            }
            None => None,
        };
        Ok(Context { activity, ..Context::new(thread, None, state.unwrap_or(State::Unknown)) })
    }
}
