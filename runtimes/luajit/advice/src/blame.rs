//! Why a sample was taken in the interpreter.
//!
//! Code gets compiled as part of a trace that starts at the head of a region: a loop or a
//! function. So a sample is blamed on the nearest region around it whose traces failed.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_model::*;

use super::builtins::stays_a_call;
use super::families::Families;
use super::loops::{entry, is_entry};
use super::survey::{Spot, Survey, group, is_script};

/// A region that failed less often may just not have been tried enough.
const FEWEST_ATTEMPTS: usize = 3;
/// A region further up the stack is unlikely to be what keeps a function interpreted.
const MOST_FRAMES: usize = 4;
const LONGEST_CHAIN: usize = 16;

/// What stands in a region's way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Trouble {
    Abort(AbortId),
    JitOff(FunctionId),
    /// The root trace that starts here has all the side traces that it may have.
    SideLimit(Place),
}

/// The stronger evidence is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// Some path through the region fell back to the interpreter.
    Path,
    NeverCompiled,
    Blacklisted,
}

pub struct Blame<'a> {
    survey: &'a Survey<'a>,
    troubles: FxHashMap<Place, (Evidence, bool, usize, Trouble)>,
    blacklisted: FxHashSet<Place>,
    compiled: FxHashSet<Place>,
    callees: RefCell<FxHashMap<Place, Option<Place>>>,
}

/// These come and go while the JIT finds its way, so any other reason is the better explanation.
fn is_routine(abort: &Abort) -> bool {
    ["LLEAVE", "LINNER"].contains(&abort.code.as_str())
}

/// Where the recording stopped is then a matter of chance.
pub fn is_about_whole_trace(abort: &Abort) -> bool {
    let codes = ["LLEAVE", "TRACEOV", "SNAPOV", "PHIOV", "MCODEOV", "SPILLOV", "TYPEINS"];
    codes.contains(&abort.code.as_str())
}

/// From outside, only its start is seen.
pub fn has_no_place(abort: &Abort) -> bool {
    abort.place == abort.start && abort.steps.is_empty()
}

fn is_harmless(abort: &Abort) -> bool {
    ["RETRY", "DOWNREC", "NOCACHE", "MCODELM", "MCODEAL"].contains(&abort.code.as_str())
}

impl<'a> Blame<'a> {
    pub fn new(survey: &'a Survey<'a>, families: &Families<'_>) -> Self {
        let (profile, loops) = (survey.profile, &survey.loops);
        let roots = profile.traces.values().filter(|trace| trace.origin == Origin::Root);
        let starts: FxHashSet<_> = roots.map(|trace| trace.start).collect();
        let mut blame = Self {
            survey,
            troubles: FxHashMap::default(),
            callees: RefCell::default(),
            blacklisted: profile.blacklistings.iter().map(|it| loops.region(it.place)).collect(),
            compiled: starts.into_iter().map(|start| loops.region(start)).collect(),
        };
        let mut given_up = FxHashSet::default();
        for (&root, fallbacks) in &families.fallbacks {
            let is_full = families.is_full(root);
            for fallback in fallbacks.iter().map(|id| &profile.traces[*id]) {
                given_up.insert(fallback.origin);
                if is_full {
                    let trouble = Trouble::SideLimit(profile.traces[root].start);
                    let weight = (Evidence::Path, true, fallbacks.len(), trouble);
                    blame.note(loops.region(fallback.start), weight);
                }
            }
        }
        blame.note_aborts(&given_up);
        blame
    }

    fn note_aborts(&mut self, given_up: &FxHashSet<Origin>) {
        let (profile, loops) = (self.survey.profile, &self.survey.loops);
        // Processes, and the times between flushes, each have their own rows for the same failure.
        let mut alike = FxHashMap::<_, (AbortId, usize)>::default();
        for (id, abort) in profile.aborts.iter().filter(|(_, abort)| !is_harmless(abort)) {
            let is_root = abort.origin == Origin::Root;
            let is_stitch = matches!(abort.origin, Origin::Stitch { .. });
            if is_root || is_stitch || given_up.contains(&abort.origin) {
                let key = (is_root, abort.start, abort.place, abort.code);
                alike.entry(key).or_insert((id, 0)).1 += abort.attempts.len();
            }
        }
        for ((is_root, ..), (id, attempts)) in alike {
            let abort = &profile.aborts[id];
            let weight = |evidence| (evidence, !is_routine(abort), attempts, Trouble::Abort(id));
            let start = loops.region(abort.start);
            if !is_root {
                self.note(start, weight(Evidence::Path));
                if !is_about_whole_trace(abort) {
                    self.note(loops.region(abort.place), weight(Evidence::Path));
                }
            } else if self.blacklisted.contains(&start) {
                self.note(start, weight(Evidence::Blacklisted));
            } else if attempts >= FEWEST_ATTEMPTS
                && !is_routine(abort)
                && !self.compiled.contains(&start)
            {
                self.note(start, weight(Evidence::NeverCompiled));
            }
        }
    }

    fn note(&mut self, region: Place, weight: (Evidence, bool, usize, Trouble)) {
        let known = self.troubles.entry(region).or_insert(weight);
        *known = weight.max(*known);
    }

    /// Where an abort has no place of its own: the function that no trace can pass through, which
    /// its region was most often seen to call.
    fn barred_callee(&self, region: Place) -> Option<Place> {
        let callee = |spot: &Spot| {
            let profile = self.survey.profile;
            let mut frames =
                profile.frames(spot.context.stack).filter(|it| is_script(profile, it.function));
            let (callee, Frame { function, pc, .. }) =
                (entry(frames.next()?.function), frames.next()?);
            let is_called = self.survey.loops.region(Place { function, pc }) == region;
            let is_off = matches!(self.trouble(callee), Some(Trouble::JitOff(_)));
            (is_called && (is_off || self.is_blacklisted(callee))).then_some(callee)
        };
        group(self.survey.all(), callee).first().map(|(callee, _)| *callee)
    }

    pub fn is_blacklisted(&self, region: Place) -> bool {
        self.blacklisted.contains(&region)
    }

    fn trouble(&self, region: Place) -> Option<Trouble> {
        let marks = &self.survey.profile.functions[region.function].marks;
        if marks.iter().any(|mark| *mark == "jit-off") {
            return Some(Trouble::JitOff(region.function));
        }
        self.troubles.get(&region).map(|(.., trouble)| *trouble)
    }

    /// The region that keeps a sample out of compiled code, and its trouble.
    pub fn of(&self, spot: &Spot) -> Option<(Place, Trouble)> {
        let profile = self.survey.profile;
        let is_running = matches!(spot.state(), State::Interpreted | State::Native | State::Gc);
        if spot.trace().is_some() || !is_running {
            return None;
        }
        let is_own = |frame: &Frame| is_script(profile, frame.function);
        let frames = profile.frames(spot.context.stack).skip_while(|frame| !is_own(frame));
        // No trace leads through a C function to its callback.
        let frames = frames.take_while(|it| is_own(it) || !stays_a_call(self.survey, it.function));
        let own = frames.filter(is_own);
        for (depth, Frame { function, pc, .. }) in own.take(MOST_FRAMES).enumerate() {
            let loops = self.survey.loops.around(Place { function, pc }).map(|it| it.head);
            for region in loops.chain([entry(function)]) {
                match self.trouble(region) {
                    // A function with the JIT off does not keep its callees from being compiled.
                    Some(Trouble::JitOff(_)) if depth > 0 => return None,
                    Some(trouble) => return Some((region, trouble)),
                    None if !is_entry(region) && self.compiled.contains(&region) => return None,
                    None => {}
                }
            }
        }
        None
    }

    /// Follows a trouble through the regions that it ran into, to its first cause.
    /// Also gives those regions.
    pub fn first_cause(&self, mut trouble: Trouble) -> (Trouble, Vec<Place>) {
        let mut chain = Vec::new();
        while let Trouble::Abort(id) = trouble {
            let abort = &self.survey.profile.aborts[id];
            let mut region = self.survey.loops.region(abort.place);
            if ["BLACKL", "CJITOFF"].contains(&abort.code.as_str()) && has_no_place(abort) {
                let mut known = self.callees.borrow_mut();
                region = known
                    .entry(region)
                    .or_insert_with(|| self.barred_callee(region))
                    .unwrap_or(region);
            }
            let next = match (abort.code.as_str(), self.trouble(region)) {
                ("BLACKL", Some(next)) => next,
                ("CJITOFF", Some(next @ Trouble::JitOff(_))) if has_no_place(abort) => next,
                ("LINNER", Some(next)) if self.is_blacklisted(region) => next,
                // A callee that is too much by itself is too much for its callers.
                ("TRACEOV" | "SNAPOV", Some(next @ Trouble::Abort(inner)))
                    if self.survey.profile.aborts[inner].code == abort.code =>
                {
                    next
                }
                _ => break,
            };
            if next == trouble || chain.contains(&region) || chain.len() == LONGEST_CHAIN {
                break;
            }
            chain.push(region);
            trouble = next;
        }
        (trouble, chain)
    }
}
