//! Time in the garbage collector that no single allocation explains.

use vmscope_model::{Finding, SourcePlace, State};

use super::survey::{SLIGHT, Spot, Stake, Survey};

/// Any program that allocates has some.
const DOMINANT: f64 = 0.2;
const MOST_LINES: usize = 4;

/// What a VM's users call and change.
pub struct Collector {
    /// The function that forces a collection.
    pub request: &'static str,
    pub when_requested: &'static str,
    pub otherwise: &'static str,
}

pub fn garbage(survey: &Survey<'_>, collector: &Collector) -> Option<Finding> {
    let mut stake: Stake<'_> = survey.open().filter(|spot| spot.state() == State::Gc).collect();
    let share = survey.claim(&mut stake, DOMINANT)?;
    let is_requested =
        |spot: &Spot| spot.callee.is_some_and(|it| survey.name(it) == collector.request);
    let (title, advice) = if stake.time_where(is_requested).share_of(stake.time()) > 0.5 {
        (format!("Calls of {} take much of the time", collector.request), collector.when_requested)
    } else {
        ("The garbage collector takes much of the time".into(), collector.otherwise)
    };
    let lines = stake.ranked(|spot| {
        let frame = spot.frame?;
        Some(SourcePlace { function: frame.function, line: Some(frame.lines?.last) })
    });
    let place = lines.first().filter(|(_, line)| line.time().share_of(stake.time()) > 0.5);
    let others = lines.iter().take(MOST_LINES).skip(usize::from(place.is_some()));
    let related =
        others.filter(|(_, line)| survey.share(line.time()) >= SLIGHT).map(|(place, line)| {
            (
                *place,
                format!(
                    "the collector is called here for {} of the time",
                    survey.percent(line.time())
                ),
            )
        });
    Some(Finding {
        rule: "garbage-collection",
        title,
        evidence: vec![survey.breakdown(&stake)],
        advice: advice.into(),
        share,
        place: place.map(|(place, _)| *place),
        related: related.collect(),
        traces: Vec::new(),
        settings: Vec::new(),
    })
}
