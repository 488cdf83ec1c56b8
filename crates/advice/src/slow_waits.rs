//! A request, a zone or a captured call that mostly waits, at one line.

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_analysis::{OwnLines, Position, SpanRow, Wait, Waits, is_duration, spans, units};
use vmscope_model::*;

use super::survey::LARGE;

const MOSTLY: f64 = 0.5;
/// A shorter wait for each span is a quick answer from elsewhere.
const LEAST_EACH_NS: f64 = 2e6;
const LEAST_NS: f64 = 50e6;
/// In the names of what only lets time pass, as does a wait for the screen's next frame.
const PAUSES: &[&str] = &["sleep", "timer", "delay", "graphics.present", "swapbuffers"];

/// `sharper` has the runtimes' findings, which know more about the lines that they name.
pub fn findings(profile: &Profile, dialects: &[&dyn Dialect], sharper: &[Finding]) -> Vec<Finding> {
    if profile.span_tallies.is_empty() {
        return Vec::new();
    }
    let lines = OwnLines::new(profile, dialects);
    let at_work = |it: &&Sample| it.context.span.is_some() || it.context.state.is_on_cpu();
    let whole = sum(durations(profile).filter(at_work));
    let spans = spans(profile);
    let mut slow: Vec<_> = spans.iter().filter_map(|it| Slow::of(profile, &lines, it)).collect();
    slow.order_by(|a, b| b.waited_ns.total_cmp(&a.waited_ns));
    // Spans nest, and several may come by one line.
    let mut seen = FxHashSet::default();
    slow.retain(|it| {
        it.waited_ns >= LARGE * whole
            && seen.insert(it.wait.position)
            && !it.is_pace()
            && !it.is_queueing()
            && !it.is_explained(&lines, sharper)
    });
    slow.iter().map(|it| it.finding(whole)).collect()
}

fn durations(profile: &Profile) -> impl Iterator<Item = &Sample> {
    // Tracing has each wait in both metrics, and only `time` knows the spans.
    let echo = profile.metric(Metric::WAITED).filter(|_| profile.run.mode == Mode::Exact);
    let all = profile.samples.iter().filter(|it| is_duration(&profile.metrics[it.metric]));
    all.filter(move |sample| Some(sample.metric) != echo)
}

fn sum<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> f64 {
    samples.into_iter().map(|sample| sample.amount).sum()
}

struct Slow<'a> {
    profile: &'a Profile,
    span: &'a SpanRow<'a>,
    /// The longest at the line.
    wait: Wait<'a>,
    /// Of all the span's waiting at the line.
    samples: Vec<&'a Sample>,
    waited_ns: f64,
    threads: FxHashSet<ThreadId>,
}

impl<'a> Slow<'a> {
    fn of(profile: &'a Profile, lines: &OwnLines<'a>, span: &'a SpanRow<'a>) -> Option<Self> {
        let (waits, mut by_line) = (Waits::new(lines), FxHashMap::<_, Vec<&Sample>>::default());
        for sample in span.samples.iter().filter(|sample| waits.includes(sample)) {
            if let Some(place) = lines.of(sample.context.stack) {
                by_line.entry(place).or_default().push(sample);
            }
        }
        let least = (MOSTLY * sum(span.samples.iter().copied()).max(span.timing.total_ns))
            .max(LEAST_EACH_NS * span.count() as f64)
            .max(LEAST_NS);
        let samples = by_line.into_values().find(|it| sum(it.iter().copied()) > least)?;
        let waited_ns = sum(samples.iter().copied());
        let wait = *waits.among(samples.iter().copied()).first()?;
        let threads = samples.iter().map(|sample| sample.context.thread).collect();
        Some(Self { profile, span, wait, samples, waited_ns, threads })
    }

    /// Whether a coroutine or a process waits, and no thread of the system.
    fn is_suspended(&self) -> bool {
        let waited = self.profile.metric(Metric::WAITED);
        self.samples.iter().all(|sample| Some(sample.metric) == waited)
    }

    /// The part of the run that the waiting threads spent so, on average.
    fn part_of_run(&self, counts: impl Fn(&Sample) -> bool) -> f64 {
        let own = durations(self.profile).filter(|it| self.threads.contains(&it.context.thread));
        // A thread that blocks may have parked coroutines beside it, whose time is not its own.
        let waited = self.profile.metric(Metric::WAITED).filter(|_| !self.is_suspended());
        let own = own.filter(|sample| Some(sample.metric) != waited);
        let run_ns = self.profile.duration_ns as f64 * self.threads.len() as f64;
        sum(own.filter(|sample| counts(sample))) / run_ns
    }

    fn is_pause(&self) -> bool {
        let longest = self.samples.iter().max_by(|a, b| a.amount.total_cmp(&b.amount));
        let frames = self.profile.frames(longest.and_then(|it| it.context.stack));
        let called =
            frames.take_while(|it| Some(it.function) != self.wait.place.map(|it| it.function));
        let functions = called.map(|frame| &self.profile.functions[frame.function]);
        // A tracer ends every wait in a marker that is called `sleep`.
        let names = functions.filter(|it| it.kind != FunctionKind::Marker).map(|it| &*it.name);
        let mut names = names
            .chain(longest.and_then(|it| it.context.activity).map(Name::as_str))
            .map(str::to_lowercase);
        names.any(|name| PAUSES.iter().any(|pause| name.contains(pause)))
    }

    /// Each thread goes through the span again and again, one at a time, and waits for little else.
    fn is_pace(&self) -> bool {
        const FEWEST_TURNS: u64 = 3;
        if !self.is_pause() {
            return false;
        }
        // Tracing makes a thread of each call, and knows nothing of the time between them.
        if self.profile.run.mode == Mode::Exact {
            return self.span.count() >= FEWEST_TURNS && self.is_back_to_back();
        }
        let threads = self.threads.len() as u64;
        let pausing = self.waited_ns / (self.profile.duration_ns as f64 * threads as f64);
        self.span.count() >= FEWEST_TURNS * threads
            && self.part_of_run(|_| true) < 1.1
            && self.part_of_run(|it| it.context.state == State::Waiting) < 1.5 * pausing
    }

    /// Whether the spans fill most of the time from the first to the last that was kept.
    fn is_back_to_back(&self) -> bool {
        let kept = || self.span.kept.iter();
        let start_ns = kept().map(|it| it.at_ns).min().unwrap_or(0);
        let end_ns = kept().map(|it| it.at_ns.saturating_add(it.total_ns)).max().unwrap_or(0);
        (0.5..1.1).contains(&(self.span.timing.total_ns / (end_ns - start_ns) as f64))
    }

    /// A coroutine whose thread is never free waits for the thread, whatever it has asked for.
    fn is_queueing(&self) -> bool {
        let waited = self.profile.metric(Metric::WAITED);
        let holds_thread = |it: &Sample| {
            Some(it.metric) != waited
                && (it.context.state != State::Waiting || it.context.span.is_some())
        };
        self.is_suspended() && self.part_of_run(holds_thread) > 0.7
    }

    /// At the same line, or inside the server that it waits for.
    fn is_explained(&self, lines: &OwnLines<'a>, sharper: &[Finding]) -> bool {
        let mut places = sharper.iter().flat_map(|finding| {
            finding.place.into_iter().chain(finding.related.iter().map(|(place, _)| *place))
        });
        let is_here = |place| Position::of_source(self.profile, place) == self.wait.position;
        if places.clone().any(is_here) {
            return true;
        }
        let servers = Waits::new(lines).servers();
        let busiest = servers.get(self.wait.on).and_then(|server| {
            let is_busy = server.running.share_of(server.whole()) > MOSTLY;
            server.functions.first().filter(|_| is_busy)
        });
        busiest.is_some_and(|(function, _)| places.any(|place| place.function == *function))
    }

    fn finding(&self, whole_ns: f64) -> Finding {
        let (span, name, on) = (self.span, self.span.name, self.wait.on);
        let advice = match self.is_pause() {
            true => {
                "Faster code will not help. Shorten the pause, or wait for the event itself in \
                 place of a fixed time, or answer first and do the rest later."
            }
            false => {
                "Faster code here will not help. Ask less often by batching or by keeping the \
                 answer, ask side by side, or make what it waits for faster."
            }
        };
        let span_ns = sum(span.samples.iter().copied()).max(span.timing.total_ns);
        Finding {
            rule: "slow-wait",
            title: format!("`{name}` mostly waits at one line, for `{on}`"),
            evidence: vec![
                format!(
                    "{} of its time is this wait: {} for each of {}.",
                    units::whole_percent(self.waited_ns / span_ns),
                    units::time((self.waited_ns / span.count() as f64).round()),
                    units::counted(span.count(), "span"),
                ),
                format!(
                    "It takes {} at the median, and is on a CPU for {} of its time.",
                    units::time(span.percentile_ns(50.0)),
                    units::whole_percent(span.cpu().amount / span_ns),
                ),
            ],
            advice: advice.into(),
            share: self.waited_ns / whole_ns,
            place: self.wait.place,
            ..Finding::default()
        }
    }
}
