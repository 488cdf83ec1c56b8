//! Notices a program that mostly waited, which CPU samples say little about.

use std::collections::BTreeSet;

use vmscope_model::{Clock, Fact, Method, Metric, MetricId, Mode, Warning};

use crate::runtimes;

/// Sampled CPU time against the time that has passed.
#[derive(Default)]
pub struct Busyness {
    samples_cpu: bool,
    metric: Option<MetricId>,
    cpu_ns: f64,
    duration_ns: f64,
    /// The options with which the recorded runtimes would measure waiting.
    remedies: BTreeSet<&'static str>,
}

impl Busyness {
    pub fn add(&mut self, fact: &Fact) {
        match fact {
            Fact::Run(run) => {
                self.samples_cpu = (run.mode, run.clock) == (Mode::Sample, Clock::Cpu)
            }
            Fact::Metric(id, metric) if metric.name == Metric::TIME => {
                self.metric = Some(*id);
                self.samples_cpu &= metric.method != Method::Counted;
            }
            Fact::Process(_, process) => {
                let runtime = runtimes::ALL.iter().find(|it| it.name() == &*process.runtime);
                self.remedies.extend(runtime.and_then(|it| it.waiting_option()));
            }
            Fact::Sample(sample) if Some(sample.metric) == self.metric => {
                self.cpu_ns += sample.amount;
            }
            // A census takes no time samples.
            Fact::Metric(_, metric) if metric.name == Metric::RETAINED => self.samples_cpu = false,
            // Then the sum says nothing.
            Fact::LostSamples(_) => self.samples_cpu = false,
            Fact::Progress { duration_ns, .. } => self.duration_ns = *duration_ns as f64,
            _ => {}
        }
    }

    pub fn warning(&self) -> Option<Warning> {
        /// A shorter run may be mostly the start of processes.
        const SHORTEST_NS: f64 = 200e6;
        const LEAST_SHARE: f64 = 0.15;
        let Self { cpu_ns, duration_ns, .. } = *self;
        let waited = duration_ns >= SHORTEST_NS && cpu_ns < LEAST_SHARE * duration_ns;
        let remedy = match Vec::from_iter(self.remedies.iter().copied()).join(" or ") {
            options if options.is_empty() => options,
            options => format!(" Record with {options} to see where."),
        };
        (self.samples_cpu && waited).then(|| Warning {
            code: "mostly-waiting".into(),
            message: format!(
                "The program mostly waited: its VMs used {:.2} s of CPU time in {:.2} s.{remedy}",
                cpu_ns / 1e9,
                duration_ns / 1e9
            ),
        })
    }
}

#[test]
fn the_remedy_is_that_of_the_runtime() {
    use vmscope_model::{Process, ProcessId, Run};
    for (runtime, ending) in [
        ("luajit", " s. Record with --wall to see where."),
        ("beam", " s. Record with --wall to see where."),
        ("toy", " in 1.00 s."),
    ] {
        let (host, version, command, settings) = Default::default();
        let process = Process {
            host,
            pid: None,
            runtime: runtime.into(),
            version,
            command,
            settings,
            ended: None,
        };
        let mut busyness = Busyness::default();
        busyness.add(&Fact::Run(Run { mode: Mode::Sample, clock: Clock::Cpu, ..Run::default() }));
        busyness.add(&Fact::Process(ProcessId(0), process));
        busyness.add(&Fact::Progress { duration_ns: 1_000_000_000, resolution_ns: 0 });
        let message = busyness.warning().unwrap().message;
        assert!(message.ends_with(ending), "{message}");
    }
}
