//! Time in the garbage collector that no single allocation explains.

use vmscope_model::{Finding, SourcePlace, State};

use super::survey::{SLIGHT, Spot, Stake, Survey};

/// Any program that allocates has some.
const DOMINANT: f64 = 0.2;
const MOST_LINES: usize = 4;

pub fn finding(survey: &Survey<'_>) -> Option<Finding> {
    let mut stake: Stake<'_> = survey.open().filter(|spot| spot.state() == State::Gc).collect();
    let share = survey.claim(&mut stake, DOMINANT)?;
    let is_requested =
        |spot: &Spot| spot.callee.is_some_and(|it| survey.name(it) == "collectgarbage");
    let (title, advice) = if stake.time_where(is_requested).share_of(stake.time()) > 0.5 {
        (
            "Calls of collectgarbage take much of the time",
            "A full collection visits every live object, however little garbage there is. Leave it \
             to the collector, or call `collectgarbage(\"step\")`.",
        )
    } else {
        (
            "The garbage collector takes much of the time",
            "The collector works in proportion to what is allocated. `vmscope record --alloc` \
             shows the bytes by line: reuse tables and avoid temporary strings there. If much \
             stays alive, `collectgarbage(\"setpause\", 400)` collects less often, for about \
             twice the memory.",
        )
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
        title: title.into(),
        evidence: vec![survey.breakdown(&stake)],
        advice: advice.into(),
        share,
        place: place.map(|(place, _)| *place),
        related: related.collect(),
        traces: Vec::new(),
    })
}
