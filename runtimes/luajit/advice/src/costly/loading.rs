//! Code that is loaded, or looked for, again and again.

use vmscope_luajit_decode::activities::{PARSING, PARSING_AGAIN};
use vmscope_model::*;

use crate::survey::{LARGE, NOTABLE, Spot, Stake, Survey, group, is_script};

pub fn repeated_load(survey: &Survey<'_>) -> Vec<Finding> {
    // The parser's frame has the loaded file as its source.
    let caller = |spot: &Spot| {
        survey.frames(spot).find(|it| is_script(survey.profile, it.function) && it.pc.is_some())
    };
    let finding = |(_, stake): (Frame, Stake<'_>)| {
        let parsing = stake.time_where(|spot| spot.does(PARSING_AGAIN));
        (survey.share(parsing) >= NOTABLE / 2.0).then_some(())?;
        let place = survey.line_of(caller(stake.0[0])?);
        let found = survey.explain_at(place, &mut survey.with_garbage(stake), NOTABLE)?;
        Some(Finding {
            rule: "repeated-load",
            title: format!("`{}` loads code again and again", survey.name(place.function)),
            evidence: [vec![format!("Parsing alone takes {} of the run's time.", survey.percent(parsing))], found.evidence].concat(),
            advice: "Each load parses the text anew, and its functions start cold, without the traces \
                     of the last. Load it once and keep the function, in a table by its text or its \
                     path if there are several. Pass what varies as arguments, not in the text."
                .into(),
            ..found
        })
    };
    group(survey.open(), caller).into_iter().filter_map(finding).collect()
}

pub fn failed_require(survey: &Survey<'_>) -> Vec<Finding> {
    /// A module that is found takes at least this part of the time to parse and to run.
    const LEAST_LOADING: f64 = 0.05;
    let requirer = |spot: &Spot| {
        let above =
            survey.frames(spot).skip_while(|frame| survey.name(frame.function) != "require");
        survey.own_line(above)
    };
    let is_loading = |spot: &Spot| {
        let mut below = survey
            .frames(spot)
            .map(|frame| survey.name(frame.function))
            .take_while(|name| *name != "require");
        spot.does(PARSING)
            || spot.does(PARSING_AGAIN)
            || below.any(|name| ["main chunk", "[loading]"].contains(&name))
    };
    let finding = |(place, mut stake): (SourcePlace, Stake<'_>)| {
        // One that is loaded already takes no search.
        let is_searching = |spot: &Spot| survey.callee_name(spot) != "require";
        let (loading, searching) = (stake.time_where(is_loading), stake.time_where(is_searching));
        (loading.share_of(stake.time()) < LEAST_LOADING && searching.share_of(stake.time()) > 0.5)
            .then_some(())?;
        let found = survey.explain_at(place, &mut stake, LARGE)?;
        Some(Finding {
            rule: "failed-require",
            title: format!("`{}` keeps searching for a module that is not there", survey.name(place.function)),
            evidence: [found.evidence, vec!["All of that is the search: no module was seen to load.".into()]].concat(),
            advice: "`require` remembers only what it has found, so each failure tries every path \
                     again. Try once, and keep the outcome in a variable, also when it is a failure."
                .into(),
            ..found
        })
    };
    group(survey.open(), requirer).into_iter().filter_map(finding).collect()
}
