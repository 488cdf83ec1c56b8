//! Cuts one stream of facts into periods that each stand alone.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_model::{
    Builder, Exit, Fact, Gauge, Inventory, KeptSpan, Order, Run, SpanTally, Warning,
};

use crate::Definition;
use crate::collector::LOST_SAMPLES;
use crate::definition::{defined_by, references};

/// Remembers definitions, and repeats one in each period that refers to it.
#[derive(Default)]
pub struct Periods {
    run: Run,
    warnings: Vec<Warning>,
    /// Unlike other warnings, it holds only for the periods that lost some.
    loss_warning: Option<Warning>,
    /// Each definition, followed by the amendments that still hold.
    known: FxHashMap<Definition, Vec<Fact>>,
    start_ns: u64,
    /// What the current period has.
    written: FxHashSet<Definition>,
    loss_is_written: bool,
}

impl Periods {
    /// Starts a period, and gives its first facts. `builder` must have none queued.
    pub fn begin(&mut self, start_ns: u64, builder: &mut Builder) -> Vec<Fact> {
        builder.begin_period(start_ns);
        self.start_ns = start_ns;
        self.written.clear();
        self.loss_is_written = false;

        let mut out = vec![Fact::Run(self.run.clone())];
        out.extend(self.warnings.iter().cloned().map(Fact::Warning));
        let always = |id: &Definition| matches!(id, Definition::Metric(_) | Definition::Process(_));
        let mut ids: Vec<Definition> = self.known.keys().copied().filter(always).collect();
        ids.order();
        ids.into_iter().for_each(|id| self.carry(id, &mut out));
        out.iter_mut().for_each(|fact| count_from(start_ns, fact));
        out
    }

    /// Gives the facts as the current period stores them: with its own times, and each after
    /// the definitions that it needs.
    pub fn pass(&mut self, facts: Vec<Fact>) -> Vec<Fact> {
        let mut out = Vec::with_capacity(facts.len());
        for fact in facts {
            self.written.extend(defined_by(&fact));
            references(&fact).into_iter().for_each(|id| self.carry(id, &mut out));
            self.remember(&fact);
            match &fact {
                Fact::Warning(warning) if warning.code == LOST_SAMPLES => continue,
                Fact::LostSamples(_) if !std::mem::replace(&mut self.loss_is_written, true) => {
                    out.extend(self.loss_warning.clone().map(Fact::Warning));
                }
                _ => {}
            }
            out.push(fact);
        }
        out.iter_mut().for_each(|fact| count_from(self.start_ns, fact));
        out
    }

    /// Takes the facts that come between periods.
    pub fn skip(&mut self, facts: Vec<Fact>) {
        self.written.clear();
        facts.iter().for_each(|fact| self.remember(fact));
    }

    /// Forgets all but these definitions and what they need. `builder` must have no facts queued.
    pub fn retain(&mut self, held: Vec<Definition>, builder: &mut Builder) {
        let mut waiting = held;
        waiting.extend(self.known.keys().filter(|id| match id {
            Definition::Metric(_) => true,
            // They are likely to come again, and a period should have each once.
            Definition::Stack(_) => self.written.contains(id),
            _ => false,
        }));
        let mut kept = FxHashMap::default();
        while let Some(id) = waiting.pop() {
            if let Some(facts) = self.known.remove(&id) {
                waiting.extend(facts.iter().flat_map(references));
                kept.insert(id, facts);
            }
        }
        self.written.retain(|id| kept.contains_key(id));
        builder.retain_stacks(|id| kept.contains_key(&id.into()));
        self.known = kept;
    }

    /// Writes a definition after those that it needs, unless the period has it already.
    fn carry(&mut self, id: Definition, out: &mut Vec<Fact>) {
        if self.written.contains(&id) {
            return;
        }
        // No recursion: a stack can be tens of thousands of frames deep.
        let mut waiting: Vec<(Option<&Fact>, Vec<Definition>)> = vec![(None, vec![id])];
        let mut amendments = VecDeque::new();
        while let Some((fact, needs)) = waiting.last_mut() {
            let next = match needs.pop() {
                Some(need) if !self.written.insert(need) => None,
                Some(need) => self.known.get(&need).and_then(|facts| {
                    amendments.extend(facts.iter().skip(1));
                    facts.first()
                }),
                None => {
                    out.extend(fact.cloned());
                    waiting.pop();
                    // An amendment may need what needs its subject, so it waits for them all.
                    if waiting.is_empty() { amendments.pop_front() } else { None }
                }
            };
            waiting.extend(next.map(|fact| (Some(fact), references(fact))));
        }
    }

    fn remember(&mut self, fact: &Fact) {
        match fact {
            Fact::Run(run) => self.run = run.clone(),
            Fact::Warning(warning) if warning.code == LOST_SAMPLES => {
                self.loss_warning = Some(warning.clone());
            }
            Fact::Warning(warning) => self.warnings.push(warning.clone()),
            Fact::Setting { process, key, .. } => self.amend(
                *process,
                fact.clone(),
                |old| matches!(old, Fact::Setting { key: old, .. } if old == key),
            ),
            Fact::Ended(id, _) => {
                self.amend(*id, fact.clone(), |old| matches!(old, Fact::Ended(..)));
            }
            Fact::Rename(id, _) => {
                self.amend(*id, fact.clone(), |old| matches!(old, Fact::Rename(..)));
            }
            Fact::Mark(id, _) => self.amend(*id, fact.clone(), |old| old == fact),
            Fact::TraceBody(id, _) => {
                self.amend(*id, fact.clone(), |old| matches!(old, Fact::TraceBody(..)));
            }
            // A side trace brings its link along, but not the counts of earlier periods.
            Fact::Exit(parent, exit @ Exit { to: Some(side), .. }) => {
                let link = Fact::Exit(*parent, Exit { count: 0, ..*exit });
                self.amend(*side, link, |old| matches!(old, Fact::Exit(..)));
            }
            // It still explains why the function is interpreted.
            Fact::Blacklisting(new) => self.amend(
                new.place.function,
                fact.clone(),
                |old| matches!(old, Fact::Blacklisting(old) if old.place == new.place),
            ),
            _ => self.define(fact),
        }
    }

    fn define(&mut self, fact: &Fact) {
        let Some(id) = defined_by(fact) else { return };
        let mut definition = fact.clone();
        if let Fact::Abort(_, abort) = &mut definition {
            abort.attempts = Vec::new();
        }
        self.known.insert(id, vec![definition]);
    }

    fn amend(&mut self, id: impl Into<Definition>, new: Fact, replaces: impl Fn(&Fact) -> bool) {
        if let Some(facts) = self.known.get_mut(&id.into()) {
            facts.retain(|old| !replaces(old));
            facts.push(new);
        }
    }
}

/// What happened before the period is put at its start.
fn count_from(start_ns: u64, fact: &mut Fact) {
    let shift = |at_ns: &mut u64| *at_ns = at_ns.saturating_sub(start_ns);
    match fact {
        Fact::Run(run) => run.started_unix_ns += start_ns,
        Fact::Progress { duration_ns, .. } => shift(duration_ns),
        Fact::Sample(sample) => shift(&mut sample.at_ns),
        Fact::Trace(_, trace) => shift(&mut trace.at_ns),
        Fact::Abort(_, abort) => abort.attempts.iter_mut().for_each(|each| shift(&mut each.at_ns)),
        Fact::Attempt(_, attempt) => shift(&mut attempt.at_ns),
        Fact::Blacklisting(blacklisting) => shift(&mut blacklisting.at_ns),
        Fact::Flush(flush) => shift(&mut flush.at_ns),
        Fact::SpanTally(SpanTally { at_ns, .. }) | Fact::Gauge(Gauge { at_ns, .. }) => shift(at_ns),
        Fact::KeptSpan(KeptSpan { at_ns, samples, .. })
        | Fact::Inventory(Inventory { at_ns, samples, .. }) => {
            shift(at_ns);
            samples.iter_mut().for_each(|sample| shift(&mut sample.at_ns));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests;
