//! Draws the live view.

use anstyle::{AnsiColor, Style};
use vmscope_model::{State, distinct};
use vmscope_report::text::{activity_parts, printable, shortened, units};

use super::history::{History, RECENT_NS, path_end};
use super::lines::{self, ALERT, BOLD, DIM, Line, PLAIN, plain, right_aligned};
use super::sums::{StateTimes, Sums};
use super::thread_table;
use super::threads::Order;

/// Further down, activities would crowd out the functions.
const ROWS_WITH_ACTIVITIES: usize = 5;

pub struct View<'a> {
    pub history: &'a History,
    /// The program's last lines.
    pub output: &'a [String],
    pub elapsed: String,
    pub whole_run: bool,
    pub frozen: bool,
    /// `None` for the view of functions.
    pub thread_order: Option<Order>,
}

impl View<'_> {
    /// As many as the screen has.
    pub fn lines(&self, width: usize, height: usize) -> Vec<Line> {
        let recent = self.history.recent();
        let sums = if self.whole_run { &self.history.whole_run } else { &recent };
        let output = self.output.iter().map(|line| plain(printable(line))).collect();
        let below = [
            pane("Aborts and flushes", self.events(), width, height / 4),
            pane("Output (shown in full at the end)", output, width, height / 4),
            vec![self.keys()],
        ]
        .concat();
        let mut lines = self.header(sums);
        lines.extend(match self.thread_order {
            Some(order) => thread_table::draw(&self.history.censuses, sums, order, [width, height]),
            None => functions(sums, width, height),
        });
        lines.resize(height.saturating_sub(below.len()), Line::new());
        [lines, below].concat()
    }

    fn header(&self, sums: &Sums) -> Vec<Line> {
        let History { command, runtimes, warning, whole_run, .. } = self.history;
        let kinds = distinct(runtimes.iter().map(String::as_str).collect());
        let subject = match runtimes.len() {
            0 => "waiting for a VM".into(),
            1 => kinds.concat(),
            count => format!("{count} processes, {}", kinds.join(", ")),
        };
        let title = format!("  {}  {}  ", self.elapsed, printable(&subject));

        let span = match self.whole_run {
            true => "Whole run".into(),
            false => format!("Last {} s", RECENT_NS / 1_000_000_000),
        };
        let busy = sums.states.sum_ns() / sums.duration_ns.max(1) as f64;
        let mut figures = format!("{span}: {} of a core", units::whole_percent(busy));
        if sums.samples > 0 {
            figures += &format!(", {}", units::counted(sums.samples, "sample"));
        }
        if whole_run.traces + whole_run.aborts > 0 {
            let [traces, aborts, flushes] =
                [sums.traces, sums.aborts, sums.flushes].map(units::count);
            figures += &format!("; traces {traces}, aborts {aborts}, flushes {flushes}");
        }
        let states = sums.states.shares().into_iter().map(|(state, share)| {
            (colour(state), format!("{} {}  ", units::whole_percent(share), state.name()))
        });
        let mut lines = vec![
            vec![(BOLD, String::from("vmscope")), (PLAIN, title), (DIM, printable(command))],
            plain(figures),
            Line::from_iter(states),
        ];
        lines.extend(warning.iter().map(|warning| vec![(ALERT, printable(warning))]));
        lines
    }

    fn events(&self) -> Vec<Line> {
        let lines = self.history.events.iter().map(|event| {
            vec![
                (DIM, format!("{:>7.1} s ", event.at_ns as f64 / 1e9)),
                (PLAIN, format!("{:>7}× ", units::count(event.count))),
                (ALERT, format!("{:<12}", event.kind)),
                (PLAIN, printable(&event.text)),
            ]
        });
        lines.collect()
    }

    fn keys(&self) -> Line {
        let keys = [
            ("q", "quit"),
            ("a", if self.whole_run { "recent" } else { "whole run" }),
            ("space", if self.frozen { "frozen; go on" } else { "freeze" }),
        ];
        let more: &[_] = match self.thread_order {
            Some(_) => &[("p", "functions"), ("s", "sort")],
            None if self.history.censuses.all().is_empty() => &[],
            None => &[("p", "processes")],
        };
        let hint =
            |&(key, action): &(&str, &str)| [(BOLD, key.into()), (DIM, format!(" {action}   "))];
        keys.iter().chain(more).flat_map(hint).collect()
    }
}

fn functions(sums: &Sums, width: usize, height: usize) -> Vec<Line> {
    const FIGURES_WIDTH: usize = 6 + 6 + 16 + 4 * 2;
    let text_width = width.saturating_sub(FIGURES_WIDTH).max(4) / 2;
    let row = |cells: [Line; 5]| lines::row(cells, &[6, 6, 16, text_width, text_width]);
    let share = |ns: f64| right_aligned(&units::percent(ns / sums.states.sum_ns().max(1.0)), 6);
    let faint = |text: &str| vec![(DIM, shortened(text, text_width))];
    let titles = ["  Self", " Total", "State", "Function", "Defined at"];
    let mut rows = vec![lines::reversed(row(titles.map(plain)))];
    for (rank, ((name, place), times)) in sums.ranked().into_iter().take(height).enumerate() {
        let (own_ns, state) = (times.own.sum_ns(), main_state(times.own));
        let name = plain(shortened(name, text_width));
        let place = faint(&path_end(place, text_width));
        rows.push(row([share(own_ns), share(times.total_ns), state, name, place]));
        if rank < ROWS_WITH_ACTIVITIES {
            for part in activity_parts(&times.activities(), own_ns) {
                rows.push(row([vec![], vec![], vec![], faint(&format!("  {part}")), vec![]]));
            }
        }
    }
    rows
}

fn main_state(times: StateTimes) -> Line {
    let main = times.shares().into_iter().take(1);
    main.map(|(state, share)| {
        (colour(state), format!("{:>4} {}", units::whole_percent(share), state.name()))
    })
    .collect()
}

/// Shows the last lines that fit, and takes no room while there are none.
fn pane(title: &str, mut lines: Vec<Line>, width: usize, height: usize) -> Vec<Line> {
    lines.drain(..lines.len().saturating_sub(height.saturating_sub(1)));
    let heading = vec![(BOLD, format!("{title} ")), (PLAIN, "─".repeat(width))];
    (!lines.is_empty()).then_some(heading).into_iter().chain(lines).collect()
}

fn colour(state: State) -> Style {
    let colour = match state {
        State::Compiled => AnsiColor::Green,
        State::Interpreted => AnsiColor::Yellow,
        State::Native => AnsiColor::Blue,
        State::Gc => AnsiColor::Red,
        State::Compiling => AnsiColor::Magenta,
        State::Waiting => AnsiColor::Cyan,
        State::Runnable => AnsiColor::Yellow,
        State::Unknown => return PLAIN,
    };
    colour.on_default()
}

#[test]
fn a_functions_activities_add_up_over_intervals_and_stand_under_it() {
    use vmscope_model::*;

    let interval = |activity: &str, amount: f64| {
        let mut out = Builder::default();
        let (metric, thread) = (out.metric(Metric::time(Method::Sampled)), ThreadId(0));
        let process = out.process(Process {
            host: String::new(),
            pid: None,
            runtime: "vm".into(),
            version: String::new(),
            command: Vec::new(),
            settings: Vec::new(),
            ended: None,
        });
        out.thread(Thread::named(process, "main"));
        let function = out.function(Function::named("[host]", FunctionKind::Marker));
        let (stack, activity) = (Some(out.stack(None, Frame::of(function))), Some(activity.into()));
        let context = Context {
            thread,
            stack,
            state: State::Native,
            site: None,
            activity,
            span: None,
            size: None,
        };
        out.sample(Sample { at_ns: 0, context, metric, count: 1, amount });
        Sums::of(&out.finish(), 0)
    };
    let mut sums = interval("kernel", 1e6);
    sums.add(&interval("f\x1b in a.so", 5e6).since(&interval("f\x1b in a.so", 2e6)));

    let text = String::from_iter(functions(&sums, 100, 4).concat().iter().map(|it| it.1.as_str()));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.ends_with(r"[host] 75% f\u{1b} in a.so 25% kernel"), "{words}");
}
