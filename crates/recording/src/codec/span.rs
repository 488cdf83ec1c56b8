//! Spans and levels.

use vmscope_model::*;

use super::column::*;
use super::execution::{load_timing, store_timing};
use super::names::*;
use super::sample::{SampleColumns, load_samples};
use crate::stored;

pub fn add_tally(tally: &SpanTally, columns: &mut stored::SpanTallies, names: &mut NameIndex) {
    columns.at_ns.put(tally.at_ns);
    columns.process.put(tally.process.0);
    columns.name.put(names.index(tally.name));
    store_timing(&tally.timing, &mut columns.timing);
}

pub fn load_tallies(tallies: stored::SpanTallies, names: &Names) -> Decoded<Vec<SpanTally>> {
    columns!(tallies => at_ns, process, name, timing);
    at_ns.rows(|at_ns| {
        Ok(SpanTally {
            at_ns: at_ns.get()?,
            process: ProcessId(process.get()?),
            name: names.get(name.raw()?)?,
            timing: load_timing(&mut timing)?,
        })
    })
}

fn store_samples(samples: &[Sample], names: &mut NameIndex) -> Option<stored::Samples> {
    let mut columns = SampleColumns::default();
    samples.iter().for_each(|sample| columns.add(sample, names));
    Some(columns.columns)
}

pub fn store_kept(span: &KeptSpan, names: &mut NameIndex) -> stored::KeptSpan {
    stored::KeptSpan {
        name: names.index(span.name),
        thread: span.thread.0,
        at_ns: span.at_ns,
        total_ns: span.total_ns,
        samples: store_samples(&span.samples, names),
    }
}

pub fn load_kept(span: stored::KeptSpan, names: &Names) -> Decoded<Fact> {
    Ok(Fact::KeptSpan(KeptSpan {
        name: names.get(span.name)?,
        thread: ThreadId(span.thread),
        at_ns: span.at_ns,
        total_ns: span.total_ns,
        samples: load_samples(span.samples.unwrap_or_default(), names)?,
    }))
}

pub fn add_gauge(gauge: &Gauge, columns: &mut stored::Gauges, names: &mut NameIndex) {
    columns.at_ns.put(gauge.at_ns);
    columns.process.put(gauge.process.0);
    columns.thread.put_option(gauge.thread.map(Id::number));
    columns.name.put(names.index(gauge.name));
    columns.value.put(gauge.value);
}

pub fn load_gauges(gauges: stored::Gauges, names: &Names) -> Decoded<Vec<Gauge>> {
    columns!(gauges => at_ns, process, thread, name, value);
    at_ns.rows(|at_ns| {
        Ok(Gauge {
            at_ns: at_ns.get()?,
            process: ProcessId(process.get()?),
            thread: thread.option()?.map(ThreadId),
            name: names.get(name.raw()?)?,
            value: value.get()?,
        })
    })
}

pub fn store_inventory(inventory: &Inventory, names: &mut NameIndex) -> stored::Inventory {
    stored::Inventory {
        at_ns: inventory.at_ns,
        process: inventory.process.0,
        metric: inventory.metric.0,
        samples: store_samples(&inventory.samples, names),
    }
}

pub fn load_inventory(inventory: stored::Inventory, names: &Names) -> Decoded<Fact> {
    Ok(Fact::Inventory(Inventory {
        at_ns: inventory.at_ns,
        process: ProcessId(inventory.process),
        metric: MetricId(inventory.metric),
        samples: load_samples(inventory.samples.unwrap_or_default(), names)?,
    }))
}
