//! The finding that explains the row `scheduler`.

use vmscope_beam_decode::{RUNTIME, SCHEDULER, SCHEDULERS};
use vmscope_model::{Finding, FunctionKind, Metric, Profile, Sample};

const LEAST_SHARE: f64 = 0.2;
const FEWEST_SAMPLES: u64 = 20;

pub fn find(profile: &Profile) -> Option<Finding> {
    let time = profile.metric(Metric::TIME)?;
    let timed = || profile.samples.iter().filter(|sample| sample.metric == time);
    let process = |sample: &Sample| profile.process_of(sample.context.thread);
    let is_in_scheduler = |sample: &&Sample| {
        let mut functions =
            profile.frames(sample.context.stack).map(|it| &profile.functions[it.function]);
        let function = functions.find(|function| function.library.is_none());
        function.is_some_and(|it| it.kind == FunctionKind::Marker && it.name == SCHEDULER)
            && process(sample).runtime == RUNTIME
    };
    let total: f64 = timed().map(|sample| sample.amount).sum();
    let (mut idle, mut switching, mut count, mut spins) = (0.0, 0.0, 0, false);
    for sample in timed().filter(is_in_scheduler) {
        let is_idle = profile.threads[sample.context.thread].name == SCHEDULERS;
        *(if is_idle { &mut idle } else { &mut switching }) += sample.amount / total;
        count += sample.count;
        spins |= is_idle && process(sample).setting("busy wait") != Some("none");
    }
    let parts = [
        (idle, "is outside any process: looking for work, spinning before sleep, and waking."),
        (switching, "is in switching processes in and out, and handling their signals."),
    ];
    let parts = parts.into_iter().filter(|(share, _)| *share >= 0.005);
    let advice = if spins && idle > switching {
        "A scheduler without work spins for a while, so that it answers sooner. That is CPU time, \
         but no code of yours is slow. To stop it, start the VM with +sbwt none +sbwtdcpu none \
         +sbwtdio none, at some cost in latency."
    } else {
        "Processes run only briefly between waits, so switching and waking cost as much as their \
         work. Send fewer, larger messages, or use fewer schedulers with +S."
    };
    (idle + switching >= LEAST_SHARE && count >= FEWEST_SAMPLES).then(|| Finding {
        rule: "scheduler-time",
        title: "The row `scheduler` is the VM's own work between processes".into(),
        evidence: parts
            .map(|(share, what)| format!("{:.0}% of the time {what}", 100.0 * share))
            .collect(),
        advice: advice.into(),
        share: idle + switching,
        place: None,
        related: Vec::new(),
        traces: Vec::new(),
        settings: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use vmscope_model::*;

    use super::*;

    /// Of a hundred samples: so many in the thread `schedulers`, and so many under a process.
    fn advice(busy_wait: Option<&str>, idle: u64, switching: u64) -> Option<String> {
        let mut out = Builder::new(Run::default());
        let settings = busy_wait.map(|it| ("busy wait".into(), it.into())).into_iter().collect();
        let process = out.process(Process {
            host: String::new(),
            pid: None,
            runtime: RUNTIME.into(),
            version: String::new(),
            command: Vec::new(),
            settings,
            ended: None,
        });
        let metric = out.metric(Metric::time(Method::Sampled));
        let rest = 100 - idle - switching;
        for (thread, name, count) in [
            (SCHEDULERS, SCHEDULER, idle),
            ("<0.1.0>", SCHEDULER, switching),
            ("<0.1.0>", "exit", rest),
        ] {
            let function = out.function(Function::named(name, FunctionKind::Marker));
            let (thread, stack) =
                (out.thread(Thread::named(process, thread)), out.stack(None, Frame::of(function)));
            let context = Context {
                thread,
                stack: Some(stack),
                state: State::Native,
                site: None,
                activity: None,
                span: None,
                size: None,
            };
            out.sample(Sample { at_ns: 0, context, metric, count, amount: count as f64 });
        }
        find(&out.finish()).map(|finding| finding.advice)
    }

    #[test]
    fn the_flag_is_named_only_where_spinning_can_be_the_cause() {
        assert!(advice(None, 60, 5).unwrap().contains("+sbwt none"));
        assert!(!advice(Some("none"), 60, 5).unwrap().contains("+sbwt"));
        assert!(!advice(None, 5, 60).unwrap().contains("+sbwt"));
        assert_eq!(advice(None, 10, 5), None);
    }
}
