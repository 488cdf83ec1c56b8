use vmscope_analysis::{Position, line_text};
use vmscope_model::{Finding, Profile, distinct};

use super::page::{ALERT, BOLD, DIM, PLACE, PLAIN, Page, shortened};
use super::units;
use crate::Report;

const INDENT: &str = "        ";

pub fn write(page: &mut Page, report: &Report<'_>) {
    if report.findings.is_empty() {
        let mut processes = report.profile.processes.values();
        let advised =
            processes.any(|it| report.dialects.iter().any(|by| it.runtime == by.runtime()));
        if advised && !report.profile.samples.is_empty() && !report.is_level() {
            page.heading("Findings", "none: no known cause of lost time stands out");
        }
        return;
    }
    let note = format!("each with the share of {} at stake", stakes(report.findings));
    page.list_heading("Findings", report.rows(), report.findings.len(), &note);
    for (position, finding) in report.findings.iter().take(report.rows()).enumerate() {
        if position > 0 {
            page.blank_line();
        }
        write_finding(page, report.profile, finding);
    }
}

/// `time`, `memory`, or both.
pub fn stakes<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let stakes = distinct(findings.into_iter().map(Finding::stake).collect());
    Vec::from_iter(stakes).join(" or ")
}

fn write_finding(page: &mut Page, profile: &Profile, finding: &Finding) {
    let share = format!("  {:>4}  ", units::whole_percent(finding.share));
    page.paragraph((ALERT, &share), BOLD, &finding.title);
    if let Some(place) = finding.place {
        let position = Position::of_source(profile, place);
        let function = &profile.functions[place.function];
        // A line that was found in the source may be in a function that has no sample.
        let is_inside = function.lines.zip(place.line).is_none_or(|(it, at)| it.contains(at));
        let name = is_inside.then(|| format!(" in {}", shortened(&function.name, 80)));
        let name = name.unwrap_or_default();
        page.line(&[(PLAIN, INDENT), (PLACE, &position.to_string()), (PLAIN, &name)]);
        let text =
            function.source.zip(position.line).and_then(|(it, at)| line_text(profile, it, at));
        if let Some(text) = text {
            page.line(&[(PLAIN, INDENT), (DIM, "| "), (PLAIN, &shortened(text.trim(), 90))]);
        }
    }
    let bullet = format!("{INDENT}- ");
    for evidence in &finding.evidence {
        page.paragraph((PLAIN, &bullet), PLAIN, evidence);
    }
    for (place, note) in &finding.related {
        let position = Position::of_source(profile, *place);
        page.paragraph((PLAIN, &bullet), PLAIN, &format!("{position}: {note}"));
    }
    page.paragraph((PLAIN, INDENT), PLAIN, &crate::advice(finding));
    page.line(&[(PLAIN, INDENT), (DIM, &format!("rule: {}", finding.rule))]);
}
