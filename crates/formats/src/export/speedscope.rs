//! speedscope's own JSON: one sampled profile, in time order.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::json;
use vmscope_model::{MetricId, Profile};

use super::flame::Flame;
use super::title;

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

pub fn write(profile: &Profile, metric: Option<MetricId>, out: &mut dyn Write) -> io::Result<()> {
    let flame = Flame::new(profile, metric, |function| profile.label(function));
    let mut weights = BTreeMap::new();
    for sample in profile.samples.iter().filter(|sample| Some(sample.metric) == metric) {
        let key = (sample.at_ns, sample.context.thread, flame.node(profile, sample));
        *weights.entry(key).or_insert(0.0) += sample.amount;
    }
    let frames = flame.labels.iter().zip(&flame.functions).map(|(label, &function)| {
        let mut frame = json!({ "name": label });
        if let Some(file) = function.and_then(|id| profile.file(id)) {
            frame["file"] = file.into();
        }
        if let Some(lines) = function.and_then(|id| profile.functions[id].lines) {
            frame["line"] = lines.first.into();
        }
        frame
    });
    let unit = match metric.map(|id| profile.metrics[id].unit.as_str()) {
        Some("ns") => "nanoseconds",
        Some("bytes") => "bytes",
        _ => "none",
    };
    let name = json!(title(profile));
    let total = weights.values().fold(0.0, |sum, weight| sum + weight);

    // The stacks are the bulk of it, so they are written one at a time.
    let version = env!("CARGO_PKG_VERSION");
    write!(out, r#"{{"$schema":"{SCHEMA}","exporter":"vmscope {version}","name":{name},"#)?;
    write!(out, r#""shared":{},"#, json!({ "frames": frames.collect::<Vec<_>>() }))?;
    write!(out, r#""profiles":[{{"type":"sampled","name":{name},"unit":"{unit}","#)?;
    write!(out, r#""startValue":0,"endValue":{},"samples":["#, json!(total))?;
    for (at, &(.., node)) in weights.keys().enumerate() {
        let mut stack: Vec<u32> = flame.tree.labels(node).collect();
        stack.reverse();
        write!(out, "{}{}", if at == 0 { "" } else { "," }, serde_json::to_string(&stack)?)?;
    }
    writeln!(out, r#"],"weights":{}}}]}}"#, json!(weights.values().collect::<Vec<_>>()))
}
