//! The finding that explains the row `scheduler`.

use rustc_hash::FxHashMap;
use vmscope_advice::{Spot, Stake, group};
use vmscope_analysis::Tally;
use vmscope_beam_agent::wire::routine::Routine;
use vmscope_beam_decode::SCHEDULERS;
use vmscope_model::{Finding, FunctionKind};

use crate::node::Node;

const LEAST_SHARE: f64 = 0.2;
const NO_SPINNING: [&str; 3] = ["+sbwt none", "+sbwtdcpu none", "+sbwtdio none"];

pub fn find(node: &Node<'_>) -> Option<Finding> {
    let stake = node.open_where(|spot| node.is_in_scheduler(spot));
    (!is_for_long_bifs(node, &stake)).then_some(())?;
    let is_idle = |spot: &Spot| node.profile.threads[spot.context.thread].name == SCHEDULERS;
    let may_spin = |spot: &Spot| {
        node.profile.process_of(spot.context.thread).setting("busy wait") != Some("none")
    };
    let idle = node.share(stake.time_where(is_idle));
    let switching = node.share(stake.time_where(|spot| !is_idle(spot)));
    let spins = idle > switching && stake.0.iter().any(|spot| is_idle(spot) && may_spin(spot));
    let parts = [
        (idle, "is outside any process: looking for work, spinning before sleep, and waking."),
        (switching, "is in switching processes in and out, and handling their signals."),
    ];
    let parts = parts.into_iter().filter(|(share, _)| *share >= 0.005);
    let advice = if spins {
        "A scheduler without work spins for a while, so that it answers sooner. That is CPU time, \
         but no code of yours is slow. To stop it, start the VM with +sbwt none +sbwtdcpu none \
         +sbwtdio none, at some cost in latency."
    } else {
        "Processes run only briefly between waits, so switching and waking cost as much as their \
         work. Send fewer, larger messages, or use fewer schedulers with +S."
    };
    node.matters(stake.time(), LEAST_SHARE).then(|| Finding {
        rule: "scheduler-time",
        title: "The row `scheduler` is the VM's own work between processes".into(),
        evidence: parts
            .map(|(share, what)| format!("{:.0}% of the time {what}", 100.0 * share))
            .collect(),
        advice: advice.into(),
        share: idle + switching,
        settings: NO_SPINNING.iter().filter(|_| spins).map(|flag| flag.to_string()).collect(),
        ..Finding::default()
    })
}

/// A BIF that takes long leaves its scheduler now and then. Nothing in the program changes that.
fn is_for_long_bifs(node: &Node<'_>, stake: &Stake<'_>) -> bool {
    /// Most of a switch may be seen outside its process.
    const LEAST_PART: f64 = 0.12;
    let is_working = |spot: &&Spot| {
        let is_bif =
            spot.callee.is_some_and(|it| node.profile.functions[it].kind == FunctionKind::Builtin);
        is_bif && !spot.does(Routine::Send.phrase())
    };
    let bifs: FxHashMap<_, _> =
        group(node.all().filter(is_working), |it| it.line).into_iter().collect();
    let yields = stake.ranked(|spot| spot.line).into_iter().filter(|(line, switching)| {
        bifs.get(line).is_some_and(|bif| bif.time().amount > 2.0 * switching.time().amount)
    });
    yields.map(|(_, switching)| switching.time()).sum::<Tally>().share_of(stake.time()) > LEAST_PART
}

#[cfg(test)]
mod tests {
    use vmscope_beam_decode::{RUNTIME, SCHEDULER};
    use vmscope_model::*;

    use super::*;

    struct Beam;

    impl Dialect for Beam {
        fn runtime(&self) -> &'static str {
            RUNTIME
        }
    }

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
        let finding = find(&Node::new(&out.finish(), &Beam))?;
        assert_eq!(finding.advice.contains("+sbwt"), finding.settings == NO_SPINNING);
        Some(finding.advice)
    }

    #[test]
    fn the_flag_is_named_only_where_spinning_can_be_the_cause() {
        assert!(advice(None, 60, 5).unwrap().contains("+sbwt none"));
        assert!(!advice(Some("none"), 60, 5).unwrap().contains("+sbwt"));
        assert!(!advice(None, 5, 60).unwrap().contains("+sbwt"));
        assert_eq!(advice(None, 10, 5), None);
    }
}
