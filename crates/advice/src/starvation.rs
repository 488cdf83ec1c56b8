//! Work that is ready, and gets no CPU.

use vmscope_analysis::{Hot, Tally, throttling, time_metric, units};
use vmscope_model::{Finding, Profile, State};

pub const RULE: &str = "starved-cpu";
/// Of the time that wanted a CPU. Any shared machine has some.
const LEAST_DENIED: f64 = 0.4;
const LEAST_SHARE: f64 = 0.2;
const LEAST_NS: f64 = 200e6;

pub fn finding(profile: &Profile) -> Option<Finding> {
    let hot = Hot::new(profile, time_metric(profile));
    let time = |counts: fn(State) -> bool| -> Tally {
        hot.samples().filter(|it| counts(it.context.state)).map(Tally::of).sum()
    };
    let (runnable, running) = (time(|it| it == State::Runnable), time(State::is_on_cpu));
    let denied = runnable.amount / (runnable.amount + running.amount);
    let share = runnable.share_of(hot.total());
    if runnable.amount < LEAST_NS || denied < LEAST_DENIED || share < LEAST_SHARE {
        return None;
    }
    let mut evidence = vec![format!(
        "It ran for {}, and was ready to run but had no CPU for {}.",
        units::time(running.amount),
        units::time(runnable.amount),
    )];
    if profile.duration_ns > 0 {
        let [cores, ready] = [running, runnable].map(|it| it.amount / profile.duration_ns as f64);
        evidence.push(format!(
            "On average it used {cores:.1} cores, while {ready:.1} threads or processes stood in line."
        ));
    }
    let limits = throttling(profile);
    evidence.extend(limits.iter().map(|sentence| format!("cgroup throttling: {sentence}")));
    let (title, advice) = match limits.is_empty() {
        true => (
            "The program is ready to run, but gets no CPU",
            "More wants to run than there are cores or schedulers for. If it uses all that it has, \
             do less work or less at once, or add cores. If not, other programs take them, or it \
             is confined to a few, as by taskset.",
        ),
        false => (
            "The program is ready to run, but its cgroup is throttled",
            "Raise the cgroup's CPU limit: cpu.max, Docker's --cpus, or limits.cpu in Kubernetes. \
             Or run no more workers or schedulers than the limit has cores, since together they \
             use a period's allowance early and then all stand still.",
        ),
    };
    let (title, advice) = (title.into(), advice.into());
    Some(Finding { rule: RULE, title, evidence, advice, share, ..Finding::default() })
}

#[cfg(test)]
mod tests {
    use vmscope_model::*;

    /// In seconds.
    fn finding(running: f64, runnable: f64, asleep: f64, limit: Option<&str>) -> Option<Finding> {
        let mut out = Builder::new(Run::default());
        let (host, pid, version, command, ended) = Default::default();
        let settings = Vec::from_iter(limit.map(|it| ("cgroup throttling".into(), it.into())));
        let runtime = "any".into();
        let process =
            out.process(Process { host, pid, runtime, version, command, settings, ended });
        let thread = out.thread(Thread::named(process, "main"));
        let metric = out.metric(Metric::time(Method::Sampled));
        let states = [State::Interpreted, State::Runnable, State::Waiting];
        for (state, seconds) in states.into_iter().zip([running, runnable, asleep]) {
            let context = Context::new(thread, None, state);
            out.sample(Sample { at_ns: 0, context, metric, count: 100, amount: seconds * 1e9 });
        }
        super::finding(&out.finish())
    }

    #[test]
    fn it_takes_a_clear_share_and_names_a_limit_only_where_one_was_hit() {
        assert_eq!(finding(3.0, 1.0, 0.0, None), None);
        assert_eq!(finding(0.3, 0.6, 20.0, None), None);
        assert_eq!(finding(0.01, 0.1, 0.0, None), None);
        let crowded = finding(1.0, 3.0, 0.0, None).unwrap();
        assert!(crowded.share == 0.75 && !format!("{crowded:?}").contains("cgroup"));
        let limited = finding(1.0, 3.0, 0.0, Some("It has 0.25 cores.")).unwrap();
        assert!(limited.evidence.contains(&"cgroup throttling: It has 0.25 cores.".into()));
        assert!(limited.advice.contains("cpu.max"));
    }
}
