//! What to change in a LuaJIT program: the JIT's log joined with the samples.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

mod allocation;
mod authors;
mod blame;
mod builtins;
mod compiler;
mod concatenation;
mod costly;
mod families;
mod flow;
mod interpreted;
mod loops;
mod obstacles;
mod side_traces;
mod stitch;
mod survey;
mod type_guards;
mod words;

use vmscope_advice::{Collector, garbage};
use vmscope_luajit_decode::{glossary, listing};
use vmscope_model::{
    Author, Dialect, Finding, FunctionId, Mode, Order, Profile, Term, TraceId, TraceListing,
};

use self::blame::Blame;
use self::families::Families;
use self::survey::Survey;

const COLLECTOR: Collector = Collector {
    request: "collectgarbage",
    allocates: survey::allocates,
    settings: &["setpause=400"],
    when_requested: "A full collection visits every live object, however little garbage there is. \
                     Leave it to the collector, or call `collectgarbage(\"step\")`.",
    otherwise: "The collector works in proportion to what is allocated. `vmscope record --alloc` \
                shows the bytes by line: reuse tables and avoid temporary strings there. If much \
                stays alive, `collectgarbage(\"setpause\", 400)` collects less often, for about \
                twice the memory.",
};

pub struct LuaJitDialect;

impl Dialect for LuaJitDialect {
    fn runtime(&self) -> &'static str {
        vmscope_luajit_vm::protocol::RUNTIME
    }

    fn list_trace(&self, profile: &Profile, trace: TraceId) -> TraceListing {
        let trace = &profile.traces[trace];
        let (body, processor) = (trace.body.as_ref(), listing::Processor::of(profile, trace));
        body.map(|body| listing::list_trace(profile, body, processor)).unwrap_or_default()
    }

    fn explain(&self, term: Term<'_>) -> Option<&'static str> {
        glossary::explain(term)
    }

    fn author(&self, profile: &Profile, function: FunctionId) -> Author {
        authors::of_file(profile.file(function).unwrap_or_default())
    }

    fn findings(&self, profile: &Profile) -> Vec<Finding> {
        // Counting instructions forces the JIT off, which says nothing about the program.
        if profile.run.mode == Mode::Exact {
            return Vec::new();
        }
        let survey = Survey::new(profile);
        let families = Families::new(&survey);
        let blame = Blame::new(&survey, &families);

        let mut findings = costly::findings(&survey);
        findings.extend(compiler::findings(&survey));
        findings.extend(concatenation::findings(&survey));
        findings.extend(stitch::findings(&survey));
        findings.extend(interpreted::findings(&survey, &blame));
        findings.extend(allocation::findings(&survey));
        findings.extend(type_guards::findings(&survey));
        findings.extend(side_traces::findings(&survey, &families, &blame));
        findings.extend(interpreted::jit_is_off(&survey));
        findings.extend(garbage(&survey, &COLLECTOR));
        findings.order_by(|a, b| b.share.total_cmp(&a.share));
        findings
    }
}
