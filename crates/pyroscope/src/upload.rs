//! A recording as the bodies and parameters of requests.

use std::error::Error;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use vmscope_formats::{PartLimits, pprof_parts};
use vmscope_model::{Metric, Profile};
use vmscope_recording::Bodies;

use crate::destination::SERVICE_LABEL;

/// A server with its default settings refuses a profile that has more.
const LIMITS: PartLimits = PartLimits { samples: 16_000, bytes: 4 << 20 };
const HOST_LABEL: &str = "hostname";

pub struct Upload {
    pub parameters: [(&'static str, String); 5],
    /// The server files a whole profile under one type, so each metric has its own.
    pub bodies: Vec<Vec<u8>>,
}

impl Upload {
    pub fn read(recording: &Path, labels: &[(String, String)]) -> Result<Self, Box<dyn Error>> {
        let input = BufReader::new(File::open(recording)?);
        let profile = vmscope_recording::read(input, Bodies::Sampled)?;
        let mut bodies = Vec::new();
        for metric in [Metric::TIME, Metric::ALLOCATED].iter().filter_map(|it| profile.metric(it)) {
            bodies.extend(pprof_parts(&profile, metric, LIMITS)?);
        }
        let from_ns = profile.run.started_unix_ns;
        let until_ns = from_ns.saturating_add(profile.duration_ns);
        let parameters = [
            ("name", name(&profile, labels)),
            ("from", (from_ns / 1_000_000_000).to_string()),
            ("until", until_ns.div_ceil(1_000_000_000).to_string()),
            ("format", "pprof".into()),
            ("spyName", "vmscope".into()),
        ];
        Ok(Self { parameters, bodies })
    }
}

/// `program{key=value,…}`. A label called `service_name` wins over the name in front.
fn name(profile: &Profile, labels: &[(String, String)]) -> String {
    let plain = |text: &str| {
        text.replace(|it: char| !it.is_ascii_alphanumeric() && !"_.-".contains(it), "_")
    };
    let label = |name| labels.iter().rev().find(|(key, _)| key == name).map(|it| it.1.as_str());
    let program = profile.run.command.first().and_then(|it| Path::new(it).file_name()?.to_str());
    let service = plain(label(SERVICE_LABEL).or(program).unwrap_or("vmscope"));

    let mut pairs: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let mut hosts = profile.processes.values().map(|process| &process.host);
    if let Some(host) = hosts.next().filter(|host| hosts.all(|other| other == *host))
        && !host.is_empty()
        && label(HOST_LABEL).is_none()
    {
        pairs.push(format!("{HOST_LABEL}={}", plain(host)));
    }
    format!("{service}{{{}}}", pairs.join(","))
}
