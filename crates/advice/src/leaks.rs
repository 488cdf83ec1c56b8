//! Memory that rises for as long as the program works.

use vmscope_analysis::{Growth, Holder, Hot, OwnLines, Series, growth, holder_path, levels, units};
use vmscope_model::{Dialect, Finding, Gauge, Metric, MetricId, Profile, SourcePlace};

const MOST_LEAKS: usize = 5;

/// Largest first.
pub fn findings(profile: &Profile, dialects: &[&dyn Dialect]) -> Vec<Finding> {
    if profile.inventories.is_empty() {
        return Vec::new();
    }
    let lines = OwnLines::new(profile, dialects);
    let of_metric = |metric| {
        let steady = growth(&lines, metric).into_iter().filter(|it| it.is_steady).take(MOST_LEAKS);
        steady.map(move |growth| finding(profile, metric, &growth))
    };
    levels(profile).flat_map(of_metric).collect()
}

fn finding(profile: &Profile, metric: MetricId, growth: &Growth) -> Finding {
    let [first, last, grown] =
        [growth.first.amount, growth.last.amount, growth.bytes()].map(units::bytes);
    let (title, place, advice) = match growth.holder {
        Holder::Path(stack) => (
            format!("`{}` keeps growing, by {grown} so far", holder_path(profile, stack)),
            profile.frames(Some(stack)).find_map(|frame| {
                let line = profile.lines(frame)?.first;
                Some(SourcePlace { function: frame.function, line: Some(line) })
            }),
            "Remove entries when they are done with, or bound their number or their age.",
        ),
        Holder::Line(place) => (
            format!("Memory from this line keeps growing, by {grown} so far"),
            Some(place),
            "Something keeps what this line allocates. `vmscope heap` on the running process shows \
             who holds it. Remove entries there when they are done with, or bound their number.",
        ),
        Holder::Unknown => (
            format!("Memory from outside your code keeps growing, by {grown} so far"),
            None,
            "`--metric live` shows the stacks that allocate it, and `vmscope heap` on the running \
             process who holds it.",
        ),
    };
    let duration_ns = growth.duration_ns() as f64;
    let mut evidence = vec![format!(
        "It rose from {first} to {last} in {}, which is {} a minute, and had not levelled off at \
         the last of {} readings ({}).",
        units::time(duration_ns),
        units::bytes(growth.bytes() / duration_ns * 60e9),
        growth.points.len(),
        profile.metrics[metric].method.name(),
    )];
    let allocated = Hot::new(profile, profile.metric(Metric::ALLOCATED)).total().amount;
    if allocated > growth.bytes() {
        let share = units::percent(growth.bytes() / allocated);
        evidence.push(format!(
            "That is {share} of the {} that were allocated.",
            units::bytes(allocated)
        ));
    }
    // A sampled level lacks what is young, and what is older than the recording.
    let heap: f64 = Series::all(profile, Gauge::HEAP).iter().map(|it| it.last() as f64).sum();
    let share = growth.bytes() / Hot::new(profile, metric).total().amount.max(heap);
    let advice =
        format!("{advice} A cache that is still filling looks the same: a longer recording tells.");
    Finding { rule: Finding::LEAK, title, evidence, advice, share, place, ..Finding::default() }
}
