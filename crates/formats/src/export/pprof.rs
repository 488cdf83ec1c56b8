//! pprof's gzipped protobuf.

use std::io::{self, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use vmscope_model::{
    Clock, Context, FunctionId, Metric, MetricId, Numbering, Profile, SpanPath, StackId, State,
};

use super::numbers::{Rounder, Scale};
use super::{NO_STACK, metrics_from, printable};
use crate::proto;

pub fn write(profile: &Profile, metric: Option<MetricId>, out: &mut dyn Write) -> io::Result<()> {
    let columns = columns(profile, &metrics_from(profile, metric));
    let message = message(profile, &columns, &rows(profile, &columns, true));
    out.write_all(&gzip(&message)?)
}

/// The most that a server takes at once.
#[derive(Clone, Copy)]
pub struct PartLimits {
    pub samples: usize,
    /// Before compression.
    pub bytes: usize,
}

pub struct Part {
    pub gzipped: Vec<u8>,
    pub uncompressed_bytes: usize,
}

/// One metric as pprof files that add up to it, without labels on their samples.
pub fn pprof_parts(
    profile: &Profile,
    metric: MetricId,
    limits: PartLimits,
) -> io::Result<Vec<Part>> {
    let columns = columns(profile, &[metric]);
    let rows = rows(profile, &columns, false);
    let mut pending: Vec<&[Row]> = rows.chunks(limits.samples).collect();
    let mut parts = Vec::new();
    while let Some(rows) = pending.pop() {
        let mut message = message(profile, &columns, rows);
        if message.encoded_len() > limits.bytes && rows.len() > 1 {
            pending.extend(rows.chunks(rows.len().div_ceil(2)));
            continue;
        }
        // A server may take parts with the same time and labels for copies of each other.
        message.time_nanos = message.time_nanos.saturating_add(parts.len() as i64 * 1_000_000);
        parts.push(Part { gzipped: gzip(&message)?, uncompressed_bytes: message.encoded_len() });
    }
    Ok(parts)
}

fn gzip(message: &proto::Profile) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&message.encode_to_vec())?;
    encoder.finish()
}

/// One of each sample's values.
struct Column<'a> {
    metric: MetricId,
    name: &'a str,
    unit: &'a str,
    /// `None` for the number of observations.
    scale: Option<Scale>,
}

/// With the names that Go gives them, which is how other tools know them.
fn columns<'a>(profile: &'a Profile, metrics: &[MetricId]) -> Vec<Column<'a>> {
    let mut columns = Vec::<Column<'_>>::new();
    for &metric in metrics {
        let Metric { name, unit, .. } = &profile.metrics[metric];
        let has_in_use = columns.iter().any(|column| column.name == proto::IN_USE);
        let name = match (name.as_str(), profile.run.clock) {
            (Metric::TIME, Clock::Cpu) => "cpu",
            (Metric::TIME, Clock::Wall) => "wall",
            (Metric::ALLOCATED, _) => proto::ALLOCATED,
            (Metric::LIVE | Metric::RETAINED, _) if !has_in_use => proto::IN_USE,
            (name, _) => name,
        };
        let scale = Scale::of(profile, metric);
        let unit = scale.unit.unwrap_or(if unit == "ns" { "nanoseconds" } else { unit });
        columns.push(Column { metric, name, unit, scale: Some(scale) });
        let is_sampled = || profile.samples.iter().any(|it| it.metric == metric && it.count > 0);
        if profile.metric(Metric::TIME) == Some(metric) && is_sampled() {
            columns.push(Column { metric, name: "samples", unit: "count", scale: None });
        }
        if profile.metric(Metric::RETAINED) == Some(metric) && is_sampled() {
            columns.push(Column { metric, name: "inuse_objects", unit: "count", scale: None });
        }
    }
    columns
}

struct Row {
    stack: Option<StackId>,
    labels: Option<Context>,
    values: Vec<i64>,
}

fn rows(profile: &Profile, columns: &[Column<'_>], with_labels: bool) -> Vec<Row> {
    let mut keys = Numbering::default();
    let mut sums: Vec<Vec<f64>> = Vec::new();
    for sample in &profile.samples {
        let context = sample.context;
        let activity = context.known_activity().or(context.awaited());
        let labels = with_labels.then_some(Context { site: None, activity, ..context });
        let at = keys.number(&(context.stack, labels)) as usize;
        sums.resize_with(keys.values().len(), || vec![0.0; columns.len()]);
        for (sum, column) in sums[at].iter_mut().zip(columns) {
            if column.metric == sample.metric {
                *sum += column.scale.map_or(sample.count as f64, |it| it.factor * sample.amount);
            }
        }
    }
    let mut rounders = vec![Rounder::default(); columns.len()];
    let rows = keys.into_values().into_iter().zip(sums).map(|((stack, labels), sums)| {
        let values = rounders.iter_mut().zip(sums).map(|(rounder, sum)| rounder.round(sum));
        Row { stack, labels, values: values.collect() }
    });
    rows.filter(|row| row.values.iter().any(|value| *value > 0)).collect()
}

/// That of the VM's own frames. One for each library follows.
const VM_MAPPING: u64 = 1;

/// A library gets a made-up range, which tells it from the VM's mapping even where both have the
/// program's name. The ranges do not touch, since pprof joins those that do.
fn addresses(mapping: u64) -> Range<u64> {
    const PAGE: u64 = 4096;
    if mapping == VM_MAPPING { 0..0 } else { 2 * mapping * PAGE..(2 * mapping + 1) * PAGE }
}

fn message(profile: &Profile, columns: &[Column<'_>], rows: &[Row]) -> proto::Profile {
    let mut strings = Numbering::default();
    let mut text = |text: &str| i64::from(strings.number(text.as_bytes()));
    text("");
    let value_type =
        |it: &Column<'_>| proto::ValueType { name: text(it.name), unit: text(it.unit) };
    let sample_type: Vec<_> = columns.iter().map(value_type).collect();

    let mut places: Numbering<(Option<FunctionId>, u32)> = Numbering::default();
    let sample = rows.iter().map(|row| {
        let frames = (profile.frames(row.stack))
            .map(|frame| (Some(frame.function), frame.lines.map_or(0, |lines| lines.first)))
            .chain(row.stack.is_none().then_some((None, 0)));
        let mut labels = Vec::new();
        if let Some(Context { thread, state, activity, span, .. }) = row.labels {
            labels.push((proto::THREAD_LABEL, profile.threads[thread].name.as_str()));
            labels.extend((state != State::Unknown).then_some((proto::STATE_LABEL, state.name())));
            labels.extend(activity.map(|activity| (proto::ACTIVITY_LABEL, activity.as_str())));
            labels.extend(
                span.into_iter().flat_map(SpanPath::names).map(|it| (proto::SPAN_LABEL, it)),
            );
        }
        let label = |(key, value)| proto::Label { key: text(key), text: text(value) };
        proto::Sample {
            location_id: frames.map(|place| u64::from(places.number(&place)) + 1).collect(),
            value: row.values.clone(),
            label: labels.into_iter().map(label).collect(),
        }
    });
    let sample = sample.collect();

    let mut functions = Numbering::default();
    let mut libraries = Numbering::<String>::default();
    let location = (1..).zip(places.into_values()).map(|(id, (function, line))| {
        let function_id = u64::from(functions.number(&function)) + 1;
        let line = vec![proto::Line { function_id, line: line.into() }];
        let library = function.and_then(|it| profile.functions[it].library.as_deref());
        let mapping_id = VM_MAPPING + library.map_or(0, |it| u64::from(libraries.number(it)) + 1);
        proto::Location { id, mapping_id, address: addresses(mapping_id).start, line }
    });
    let location = location.collect();
    let function = (1..).zip(functions.into_values()).map(|(id, function)| proto::Function {
        id,
        // Readers merge functions of the same name, so the name has to tell them apart.
        name: text(&function.map_or(NO_STACK.into(), |it| printable(&profile.label(it)))),
        // With the same text here, pprof would shorten the name as if it were C++.
        system_name: 0,
        filename: function.and_then(|it| profile.file(it)).map_or(0, |it| text(&printable(it))),
        start_line: (function.and_then(|it| profile.functions[it].lines))
            .map_or(0, |lines| lines.first.into()),
    });
    let function = function.collect();

    let files =
        [profile.run.command.first()].into_iter().chain(libraries.values().iter().map(Some));
    let mapping = (VM_MAPPING..).zip(files).map(|(id, file)| proto::Mapping {
        id,
        memory_start: addresses(id).start,
        memory_limit: addresses(id).end,
        filename: file.map_or(0, |file| text(&printable(file))),
        // These tell readers that there are no addresses left to look up.
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
    });
    let mapping = mapping.collect();
    let period_type = sample_type.first().map(|&first| match columns[0].name {
        proto::ALLOCATED | proto::IN_USE => proto::ValueType { name: text("space"), ..first },
        _ => first,
    });
    let is_time = columns.first().is_some_and(|it| Some(it.metric) == profile.metric(Metric::TIME));
    let period = profile.run.rate_hz.filter(|_| is_time).map(|hz| 1e9 / f64::from(hz.max(1)));
    proto::Profile {
        default_sample_type: sample_type.first().map_or(0, |first| first.name),
        period_type,
        period: period.map_or(1, |period| period as i64),
        time_nanos: profile.run.started_unix_ns.try_into().unwrap_or(0),
        duration_nanos: profile.duration_ns.try_into().unwrap_or(0),
        string_table: strings.into_values(),
        mapping,
        sample_type,
        sample,
        location,
        function,
    }
}
