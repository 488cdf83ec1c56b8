use serde::Serialize;
use vmscope_analysis::*;
use vmscope_model::{Gauge, Order, Profile};

use super::{Amount, PlaceRow};

/// Unless the user asks for more, or fewer.
const HOLDERS: usize = 100;

#[derive(Serialize)]
pub struct Memory<'a> {
    heap: Vec<HeapRow>,
    growth: Vec<GrowthRow<'a>>,
    holders: Vec<PathRow>,
}

#[derive(Serialize)]
struct HeapRow {
    process: u32,
    at_ns: u64,
    bytes: u64,
}

#[derive(Serialize)]
struct GrowthRow<'a> {
    metric: &'a str,
    #[serde(flatten)]
    place: PlaceRow<'a>,
    path: Option<String>,
    first_bytes: Amount,
    last_bytes: Amount,
    steady: bool,
}

#[derive(Serialize)]
struct PathRow {
    path: String,
    bytes: Amount,
    count: u64,
}

impl<'a> Memory<'a> {
    pub fn of(profile: &'a Profile, lines: &OwnLines<'a>, top: Option<usize>) -> Self {
        let heaps = Series::all(profile, Gauge::HEAP).into_iter().flat_map(
            |Series { process, points, .. }| {
                points.into_iter().map(move |(at_ns, bytes)| HeapRow {
                    process: process.0,
                    at_ns,
                    bytes,
                })
            },
        );
        let mut heap: Vec<_> = heaps.collect();
        heap.order_by_key(|row| (row.at_ns, row.process));

        let growth = levels(profile).flat_map(|metric| {
            growth(lines, metric).into_iter().take(top.unwrap_or(usize::MAX)).map(move |row| {
                GrowthRow {
                    metric: &profile.metrics[metric].name,
                    place: PlaceRow::of(profile, row.holder.line()),
                    path: row.holder.path().map(|stack| holder_path(profile, stack)),
                    first_bytes: Amount(row.first.amount),
                    last_bytes: Amount(row.last.amount),
                    steady: row.is_steady,
                }
            })
        });
        let censuses = levels(profile).filter(|metric| is_census(&profile.metrics[*metric]));
        let holders = censuses.flat_map(|it| holder_tree(profile, it, top.unwrap_or(HOLDERS)));
        let holders = holders.map(|HolderRow { stack, tally, .. }| PathRow {
            path: holder_path(profile, stack),
            bytes: Amount(tally.amount),
            count: tally.count,
        });
        Self { heap, growth: growth.collect(), holders: holders.collect() }
    }
}
