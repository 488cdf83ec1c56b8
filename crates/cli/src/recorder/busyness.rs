//! Notices a program that mostly waited, which CPU samples say little about.

use vmscope_model::{Clock, Fact, Method, Metric, MetricId, Mode, Warning};

/// Sampled CPU time against the time that has passed.
#[derive(Default)]
pub struct Busyness {
    samples_cpu: bool,
    metric: Option<MetricId>,
    cpu_ns: f64,
    duration_ns: f64,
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
            Fact::Sample(sample) if Some(sample.metric) == self.metric => {
                self.cpu_ns += sample.amount;
            }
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
        (self.samples_cpu && waited).then(|| Warning {
            code: "mostly-waiting".into(),
            message: format!(
                "The program mostly waited: its VMs used {:.2} s of CPU time in {:.2} s. \
                 Record with --wall to see where.",
                cpu_ns / 1e9,
                duration_ns / 1e9
            ),
        })
    }
}
