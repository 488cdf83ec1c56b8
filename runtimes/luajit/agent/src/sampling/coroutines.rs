//! `--wall`: the watcher's look at each state's suspended coroutines.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use vmscope_agent::output;
use vmscope_journal::Measure;
use vmscope_luajit_vm::describe::{Coroutines, NO_SEGMENTS, Sampler};
use vmscope_luajit_vm::structures::Heap;
use vmscope_target::memory::{Cached, Process};

use crate::state::{self, Journals};

/// By the states' ids.
#[derive(Default)]
pub struct Searches(BTreeMap<u32, Coroutines>);

impl Searches {
    pub fn go_on(&mut self) {
        let (mut earlier, process) = (std::mem::take(&mut self.0), Process::own());
        let mut sampler = Sampler::outside(0);
        // The waits of requests are measured as they end.
        for state in state::visit_all().filter(|state| !state.has_requests.load(Relaxed)) {
            let states = self.0.len() + earlier.len().max(1);
            let mut search = earlier.remove(&state.tracked.id).unwrap_or_default();
            let mut sample = |thread, weight_ns| {
                let lines = Cached::new(process);
                let describer = state.describer(Heap::of(&lines));
                if sampler.observe_suspended(&describer, thread).is_some() {
                    sampler.describe(&describer, &[]);
                    sampler.send(&Journals, Measure::WaitedNs, weight_ns, &[]);
                }
            };
            if search.search(state.global_in(Heap::of(&process)), states, &mut sample).is_none() {
                output::warn(NO_SEGMENTS.0, NO_SEGMENTS.1);
            }
            self.0.insert(state.tracked.id, search);
        }
    }
}
