use vmscope_luajit_agent::protocol::RUNTIME;
use vmscope_model::{Dialect, Finding, Profile, Term, TraceId, TraceListing};

use crate::{advice, glossary, listing};

pub struct LuaJitDialect;

impl Dialect for LuaJitDialect {
    fn runtime(&self) -> &'static str {
        RUNTIME
    }

    fn list_trace(&self, profile: &Profile, trace: TraceId) -> TraceListing {
        let body = profile.traces[trace].body.as_ref();
        body.map(|body| listing::list_trace(profile, body)).unwrap_or_default()
    }

    fn explain(&self, term: Term<'_>) -> Option<&'static str> {
        glossary::explain(term)
    }

    fn findings(&self, profile: &Profile) -> Vec<Finding> {
        advice::findings(profile)
    }
}
