//! What `record` says at its end.

use vmscope_analysis::{Position, defined_at};
use vmscope_model::{FunctionId, Name, State};

use super::page::{ALERT, BOLD, DIM, PLACE, PLAIN, Page, shortened};
use super::{Scale, activity_parts, callers, costs, jit, overview, pointers, units};
use crate::Report;

const LINES: usize = 10;
const MOST_FINDINGS: usize = 3;
const MOST_WARNINGS: usize = 2;
const MOST_FUNCTIONS: usize = 5;

/// At most ten lines about the recording that is in `file`.
pub fn summary(report: &Report<'_>, file: &str, colour: bool) -> String {
    let profile = report.profile;
    let scale = Scale::of(report);
    let mut page = Page::new(colour);
    let measured = overview::measured(profile, scale);
    let states = states(report);
    page.line(&[(BOLD, "vmscope: "), (PLAIN, &measured), (PLAIN, &states)]);

    let findings = &report.findings[..report.findings.len().min(MOST_FINDINGS)];
    for finding in findings {
        let share = format!("{:>4}  ", units::whole_percent(finding.share));
        let place = Position::of_finding(profile, finding).to_string();
        let title = shortened(&finding.title, 160) + "  ";
        page.line(&[(ALERT, "  finding "), (PLAIN, &share), (BOLD, &title), (PLACE, &place)]);
    }

    let counts = jit::counts(profile);
    let mut warnings = overview::warnings(profile, scale);
    overview::limit_warnings(&mut warnings, MOST_WARNINGS, "The report has");
    let mut taken = 3 + findings.len() + warnings.len() + usize::from(!counts.is_empty());
    for (label, text) in pointers::all(report).into_iter().take(LINES - taken) {
        page.line(&[(DIM, &format!("  {label:<9}")), (PLAIN, &text)]);
        taken += 1;
    }
    if let Some(scale) = scale.filter(|_| !report.is_census()) {
        let payers = report.callers().payers();
        let activities = report.hot().function_activities();
        let functions = report.hot().functions().into_iter();
        let functions = functions.filter(|(_, cost)| cost.own.sum().amount > 0.0);
        for (id, cost) in functions.take(MOST_FUNCTIONS.min(LINES - taken)) {
            let share =
                format!("{:>4}  ", units::whole_percent(cost.own.sum().share_of(scale.whole)));
            let payer = payers.get(&id).map(|payers| payers[0]);
            let mut name = shortened(&profile.functions[id].name, 80) + "  ";
            if let Some(library) = payer.and(profile.functions[id].unnamed_library()) {
                name += &format!("{library}  ");
            }
            let place = match payer {
                Some(payer) => callers::payment(profile, payer, cost.own.sum()),
                None => defined_at(profile, id),
            };
            let state = if payer.is_some() || place.is_empty() || states.is_empty() {
                String::new()
            } else {
                format!("  {}", costs::main_state(&cost.own))
            };
            let activity = (activities.get(&id))
                .and_then(|activities| main_activity(report, id, activities, cost.own.sum().amount))
                .map_or(String::new(), |it| {
                    format!("{}({it})", if place.is_empty() { "" } else { "  " })
                });
            page.line(&[
                (DIM, "  hot     "),
                (PLAIN, &share),
                (PLAIN, &name),
                (PLACE, &place),
                (DIM, &state),
                (PLAIN, &activity),
            ]);
        }
    }
    if !counts.is_empty() {
        page.line(&[(DIM, "  JIT      "), (PLAIN, &counts)]);
    }
    for warning in &warnings {
        page.line(&[(ALERT, "  warning  "), (PLAIN, warning)]);
    }
    page.line(&[(DIM, "  saved    "), (PLAIN, file)]);
    let next = format!("vmscope view {}", shell_word(file));
    page.line(&[(DIM, "  next     "), (BOLD, &next), (PLAIN, "   (or `report`, for text)")]);
    page.finish()
}

/// `62% table rehash, mostly at line 5`, where `own` is the function's own amount.
fn main_activity(
    report: &Report<'_>,
    function: FunctionId,
    activities: &[(Name, f64)],
    own: f64,
) -> Option<String> {
    let part = activity_parts(activities, own).into_iter().next()?;
    let (activity, amount) = activities[0];
    let profile = report.profile;
    let lines = report.hot().by(|context| {
        let frame = profile.stacks[context.stack?].frame;
        let is_meant = frame.function == function && context.activity == Some(activity);
        is_meant.then(|| profile.lines(frame))?
    });
    let main = lines.first().filter(|(lines, states)| {
        lines.first == lines.last
            && states.sum().amount > amount / 2.0
            && part.ends_with(&*activity)
    });
    Some(match main.filter(|_| !profile.functions[function].is_native_frame()) {
        Some((lines, _)) => format!("{part}, mostly at line {}", lines.first),
        None => part,
    })
}

/// `: 70% compiled, 30% gc`
fn states(report: &Report<'_>) -> String {
    let states = report.hot().states();
    let mut ranked = states.ranked();
    ranked.retain(|(_, tally)| tally.share_of(states.sum()) >= 0.005);
    if report.is_level() || ranked.iter().all(|(state, _)| *state == State::Unknown) {
        return String::new();
    }
    let shares = ranked.iter().map(|(state, tally)| {
        format!("{} {}", units::whole_percent(tally.share_of(states.sum())), state.name())
    });
    format!(": {}", shares.collect::<Vec<_>>().join(", "))
}

fn shell_word(file: &str) -> String {
    let file = if file.starts_with('-') { format!("./{file}") } else { file.into() };
    match file.chars().all(|it| it.is_alphanumeric() || "-_./@+:,=".contains(it)) {
        true => file,
        false => format!("'{}'", file.replace('\'', r"'\''")),
    }
}
