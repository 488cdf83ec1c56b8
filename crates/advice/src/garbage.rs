//! Time in the garbage collector that no single allocation explains.

use vmscope_analysis::Tally;
use vmscope_model::{Finding, Metric, SourcePlace, State};

use super::survey::{LARGE, Spot, Stake, Survey};

/// Any program that allocates has some.
const DOMINANT: f64 = 0.2;
const MOST_LINES: usize = 4;

/// What a VM's users call and change.
pub struct Collector {
    /// The function that forces a collection.
    pub request: &'static str,
    pub when_requested: &'static str,
    pub otherwise: &'static str,
    /// Whether a sample is in one of the VM's routines that allocate.
    pub allocates: fn(&Spot) -> bool,
    /// What makes it run less often.
    pub settings: &'static [&'static str],
}

pub fn garbage(survey: &Survey<'_>, collector: &Collector) -> Option<Finding> {
    let collecting = survey.open().filter(|spot| spot.state() == State::Gc);
    let (requested, rest) =
        collecting.partition(|spot| survey.callee_name(spot) == collector.request);
    let rule = "garbage-collection";
    if let Some(found) = survey.explain(Stake(Vec::clone(&requested)), LARGE) {
        return Some(Finding {
            rule,
            title: format!("Calls of {} take much of the time", collector.request),
            advice: collector.when_requested.into(),
            place: Stake(requested).ranked(|spot| spot.line).first().map(|(line, _)| *line),
            ..found
        });
    }
    let found = survey.explain(Stake(rest), DOMINANT)?;
    let (lines, what) = allocating_lines(survey, collector);
    let related = lines
        .iter()
        .take(MOST_LINES)
        .map(|(line, share)| (*line, format!("{:.0}% of {what}", 100.0 * share)));
    Some(Finding {
        rule,
        title: "The garbage collector takes much of the time".into(),
        advice: collector.otherwise.into(),
        place: lines.first().filter(|(_, share)| *share > 0.5).map(|(line, _)| *line),
        related: related.collect(),
        settings: collector.settings.iter().map(|setting| setting.to_string()).collect(),
        ..found
    })
}

/// The collector runs wherever the program next checks for it, so its own samples do not tell who
/// is to blame. Gives each line's share, the greatest first, and what that is a share of.
fn allocating_lines(
    survey: &Survey<'_>,
    collector: &Collector,
) -> (Vec<(SourcePlace, f64)>, &'static str) {
    const FEWEST_SAMPLES: u64 = 5;
    let shares = |stake: Stake<'_>| {
        let lines =
            stake.ranked(|spot| spot.line).into_iter().map(|(line, own)| (line, own.time()));
        let certain = lines.filter(|(_, own): &(_, Tally)| own.count >= FEWEST_SAMPLES);
        certain.map(|(line, own)| (line, own.share_of(stake.time()))).collect()
    };
    match survey.profile.metric(Metric::ALLOCATED) {
        None => (
            shares(survey.all().filter(|spot| (collector.allocates)(spot)).collect()),
            "the time in allocating",
        ),
        metric => (shares(survey.of_other_metric(metric).all().collect()), "the allocated bytes"),
    }
}
