//! A recording as the bodies of requests.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::time::{Duration, SystemTime};

use prost::Message;
use vmscope_formats::{PartLimits, pprof_parts};
use vmscope_model::{Clock, Metric, Profile};
use vmscope_recording::Bodies;

use crate::destination::{SERVICE_LABEL, is_name_character};
use crate::messages::{Label, PushRequest, RawSample, Series};

/// By default a server takes no more samples than this, and at most 2 MiB at once from all of a
/// tenant's hosts together, with the labels. Half of that leaves room for the others.
const LIMITS: PartLimits = PartLimits { samples: 16_000, bytes: 1 << 20 };
/// A server judges a profile's age by its start, so a long one claims to start this near its end.
const LONGEST_NS: u64 = 60_000_000_000;
const HOST_LABEL: &str = "hostname";

pub struct Upload {
    /// The time that the server files it under.
    pub stamp: SystemTime,
    /// The server files a whole profile under one type, so each metric has its own.
    pub requests: Vec<Request>,
}

pub struct Request {
    pub body: Vec<u8>,
    /// What counts against the server's rate limit.
    pub uncompressed_bytes: usize,
}

impl Upload {
    /// `labels` win over the recording's own.
    pub fn read(recording: &Path, labels: &[(String, String)]) -> Result<Self, Box<dyn Error>> {
        let input = BufReader::new(File::open(recording)?);
        let mut profile = vmscope_recording::read(input, Bodies::Sampled)?;
        if profile.run.started_unix_ns == 0 {
            return Err("it does not say when it was recorded".into());
        }
        let earlier_ns = profile.duration_ns.saturating_sub(LONGEST_NS);
        profile.run.started_unix_ns = profile.run.started_unix_ns.saturating_add(earlier_ns);

        let time = if profile.run.clock == Clock::Wall { "wall" } else { "process_cpu" };
        let mut requests = Vec::new();
        // Both would be the space in use, and so be added up.
        let in_use =
            if profile.metric(Metric::LIVE).is_some() { Metric::LIVE } else { Metric::RETAINED };
        for (metric, profile_type) in
            [(Metric::TIME, time), (Metric::ALLOCATED, "memory"), (in_use, "memory")]
        {
            let Some(metric) = profile.metric(metric) else { continue };
            let labels = series_labels(&profile, profile_type, labels);
            for part in pprof_parts(&profile, metric, LIMITS)? {
                let samples = vec![RawSample { raw_profile: part.gzipped }];
                let series = vec![Series { labels: labels.clone(), samples }];
                let body = PushRequest { series }.encode_to_vec();
                requests.push(Request { body, uncompressed_bytes: part.uncompressed_bytes });
            }
        }
        if requests.is_empty() && profile.samples.iter().any(|sample| sample.amount > 0.0) {
            return Err("it has neither time nor memory".into());
        }
        let stamp = SystemTime::UNIX_EPOCH + Duration::from_nanos(profile.run.started_unix_ns);
        Ok(Self { stamp, requests })
    }
}

/// Each name once, and nothing that differs between runs, which would make a series of each.
fn series_labels(profile: &Profile, profile_type: &str, given: &[(String, String)]) -> Vec<Label> {
    let plain = |text: &str| text.replace(|it| !is_name_character(it) && it != '-', "_");
    let program = profile.run.command.first().and_then(|it| Path::new(it).file_name()?.to_str());
    let mut hosts = profile.processes.values().map(|process| &process.host);
    let host = hosts.next().filter(|host| hosts.all(|other| other == *host));
    let defaults = [
        (SERVICE_LABEL, plain(program.unwrap_or("vmscope"))),
        (HOST_LABEL, host.map(|host| plain(host)).unwrap_or_default()),
        ("pyroscope_spy", "vmscope".into()),
    ];
    let mut labels = BTreeMap::from(defaults.map(|(name, value)| (name.to_owned(), value)));
    // A recording that was made without --push may have labels of any name.
    for (name, value) in profile.run.labels.iter().chain(given) {
        let name = name.replace(|it| !is_name_character(it), "_");
        labels.insert(name.trim_start_matches('_').into(), value.clone());
    }
    labels.insert("__name__".into(), profile_type.into());
    // Otherwise the server takes allocations for a running total, and subtracts the last profile.
    labels.insert("__delta__".into(), "false".into());
    labels.retain(|name, value| !name.is_empty() && !value.is_empty());
    labels.into_iter().map(|(name, value)| Label { name, value }).collect()
}
