//! What `vmscope tune` found.

use vmscope_analysis::trials::{Dropped, Gain, LEAST_SPEEDUP, Trial, Tuning, Usage};

use super::page::{BOLD, Column, PLACE, PLAIN, Page, Table};
use super::units;

pub fn tuning(tuning: &Tuning, colour: bool) -> String {
    let Tuning { search, status, keep } = tuning;
    let mut page = Page::new(colour);
    write_trials(&mut page, &search.trials);
    for trial in &search.trials {
        let why = match trial.dropped {
            Some(Dropped::Status(other)) => format!("it exited with {other}, not {status}"),
            Some(Dropped::TooSlow(ns)) => format!("it was still running after {}", units::time(ns)),
            None => continue,
        };
        page.paragraph((PLAIN, "  "), PLAIN, &format!("Dropped {}: {why}.", name(trial)));
    }
    page.blank_line();
    let best = search.best.map(|at| &search.trials[at]);
    if let Some(((best, gain), (line, place))) =
        best.zip(best.and_then(Trial::gain)).zip(keep.as_ref())
    {
        let [plain, own] = best.usage().map(|usage| units::bytes(usage.peak_bytes));
        let verdict = format!(
            "{} makes it {:.2}× as fast ({}), with {own} of memory in place of {plain}.",
            name(best),
            gain.speedup,
            interval(gain),
        );
        page.paragraph((PLAIN, ""), BOLD, &verdict);
        page.paragraph((PLAIN, ""), PLAIN, &format!("{place}:"));
        page.blank_line();
        page.line(&[(PLAIN, "    "), (PLACE, line)]);
    } else if search.is_complete {
        page.paragraph((PLAIN, ""), BOLD, "Nothing helped: no gain is beyond the noise.");
        let is_open = |gain: Gain| gain.speedup > LEAST_SPEEDUP * LEAST_SPEEDUP;
        let hint = match search.trials.iter().filter_map(Trial::gain).any(is_open) {
            true => "A higher --runs, or a quieter machine, narrows the intervals.",
            false => "`vmscope record` shows what to change in the code.",
        };
        page.paragraph((PLAIN, ""), PLAIN, hint);
    } else {
        page.paragraph((PLAIN, ""), BOLD, "Interrupted, so no gain is confirmed.");
    }
    page.finish()
}

fn name(trial: &Trial<Vec<String>>) -> String {
    trial.candidate.join(" ")
}

fn interval(Gain { low, high, .. }: Gain) -> String {
    if high < 100.0 * low { format!("{low:.2} to {high:.2}") } else { "unknown".into() }
}

fn write_trials(page: &mut Page, trials: &[Trial<Vec<String>>]) {
    let measured: Vec<_> = trials.iter().filter_map(|it| Some((it, it.gain()?))).collect();
    let plain = measured.iter().flat_map(|(trial, _)| &trial.rounds).map(|[plain, _]| *plain);
    if measured.is_empty() {
        return;
    }
    let plain = Usage::median(&Vec::from_iter(plain));
    let note = format!(
        "against plain runs of {}, with {} of CPU and {} of memory",
        units::time(plain.wall_ns),
        units::time(plain.cpu_ns),
        units::bytes(plain.peak_bytes)
    );
    page.heading("Trials", &note);
    let figures = ["speedup", "interval", "CPU", "memory", "runs"];
    let mut table = Table::new(&figures, [Column::text("settings")]);
    for (trial, gain) in measured {
        let [plain, own] = trial.usage();
        let more = own.peak_bytes - plain.peak_bytes;
        table.row([
            format!("{:.2}×", gain.speedup),
            interval(gain),
            units::time(own.cpu_ns),
            format!("{}{}", if more < 0.0 { "-" } else { "+" }, units::bytes(more.abs())),
            format!("{}{}", if trial.is_final { "fresh " } else { "" }, trial.rounds.len()),
            name(trial),
        ]);
    }
    page.table(table);
}
