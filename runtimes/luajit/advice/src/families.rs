//! Root and stitched traces, each with the side traces that grew from it.

use rustc_hash::{FxHashMap, FxHashSet};
use vmscope_model::{Origin, TraceId};

use super::survey::Survey;

pub struct Families<'a> {
    survey: &'a Survey<'a>,
    /// By the position of each trace: its root, and for a root the number of its side traces.
    rows: Vec<(TraceId, u64)>,
    /// By root, the side traces that only hand over to the interpreter.
    pub fallbacks: FxHashMap<TraceId, Vec<TraceId>>,
}

impl<'a> Families<'a> {
    pub fn new(survey: &'a Survey<'a>) -> Self {
        let traces = &survey.profile.traces;
        let mut rows = Vec::<(TraceId, u64)>::with_capacity(traces.len());
        let mut fallbacks = FxHashMap::<_, Vec<_>>::default();
        for (id, trace) in traces.iter() {
            let root = match trace.origin {
                Origin::Side { parent, .. } => traces.position(parent).and_then(|it| rows.get(it)),
                _ => None,
            };
            let root = root.map(|(root, _)| *root);
            rows.push((root.unwrap_or(id), 0));
            let Some((root, position)) = root.and_then(|it| Some((it, traces.position(it)?)))
            else {
                continue;
            };
            rows[position].1 += 1;
            if trace.link.kind == "interpreter" {
                fallbacks.entry(root).or_default().push(id);
            }
        }
        Self { survey, rows, fallbacks }
    }

    fn row(&self, trace: TraceId) -> (TraceId, u64) {
        self.survey.profile.traces.position(trace).map_or((trace, 0), |it| self.rows[it])
    }

    pub fn root(&self, trace: TraceId) -> TraceId {
        self.row(trace).0
    }

    pub fn side_traces(&self, root: TraceId) -> u64 {
        self.row(root).1
    }

    /// How many places its side traces start at.
    pub fn branches(&self, root: TraceId) -> u64 {
        let traces = self.survey.profile.traces.iter();
        let own = traces.filter(|(id, _)| *id != root && self.root(*id) == root);
        FxHashSet::from_iter(own.map(|(_, trace)| trace.start)).len() as u64
    }

    /// The VM compiles no more paths for this root.
    pub fn is_full(&self, root: TraceId) -> bool {
        let limit = self.survey.parameter(self.survey.profile.traces[root].thread, "maxside");
        limit.is_some_and(|limit| self.side_traces(root) > limit)
    }
}
