//! What a runtime adds when a recording is read: listings, explanations and advice.

use crate::{FunctionId, Profile, TraceId};

/// Implemented once per runtime. A VM without one gets reports without these parts.
pub trait Dialect: Sync {
    /// Matches [`Process::runtime`](crate::Process::runtime).
    fn runtime(&self) -> &'static str;

    /// Empty for a trace without a body.
    fn list_trace(&self, _profile: &Profile, _trace: TraceId) -> TraceListing {
        TraceListing::default()
    }

    fn explain(&self, _term: Term<'_>) -> Option<&'static str> {
        None
    }

    /// Whether a function came with the language, and so is not the user's to change.
    fn is_library(&self, _profile: &Profile, _function: FunctionId) -> bool {
        false
    }

    /// Who wrote a function that is no library. A wait or a leak is put at the nearest line of
    /// the first of these that its stack has.
    fn author(&self, _profile: &Profile, _function: FunctionId) -> Author {
        Author::User
    }

    /// What to change in this runtime's processes, costliest first.
    fn findings(&self, _profile: &Profile) -> Vec<Finding> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Author {
    User,
    /// Installed code, which may be a dependency or the application itself.
    Package,
    /// The host's own wrappers and clients.
    Host,
}

/// A word that has a one-line explanation.
#[derive(Clone, Copy, Debug)]
pub enum Term<'a> {
    Opcode(&'a str),
    IrOpcode(&'a str),
    AbortCode(&'a str),
}

/// The text of a [`TraceBody`](crate::TraceBody).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceListing {
    /// One for each of the body's IR instructions.
    pub ir: Vec<IrRow>,
    /// The contents of each of the body's snapshots: `[ ---- 0003 +1 ]`.
    pub snapshots: Vec<String>,
    pub machine: Vec<MachineRow>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct IrRow {
    /// `rbp`, `[8]`, `{sink}` or nothing.
    pub location: String,
    /// References are four digits, as in `0003  +1`.
    pub operands: String,
    /// The numbers of the instructions that `operands` refers to.
    pub uses: Vec<u32>,
    /// Listings leave it out: it does nothing, or only carries a call's arguments.
    pub hidden: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineRow {
    pub offset: u32,
    pub length: u8,
    /// With calls and exits by name: `jnz ->3`, `call lj_tab_new1`.
    pub text: String,
    /// The exit that it jumps to.
    pub exit: Option<u16>,
    /// The other trace that it jumps to.
    pub trace: Option<TraceId>,
    /// The snapshot in force, whose range of IR it came from.
    pub snapshot: Option<u16>,
    /// The first and last IR instruction that it may have come from, inferred from its opcode
    /// and registers. Narrower than the snapshot's range, and often just one.
    pub ir: Option<(u32, u32)>,
}

/// One cause of lost time, and what to do about it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    /// Stable, in kebab-case. The manual has a section for each.
    pub rule: &'static str,
    pub title: String,
    /// The recorded facts that it rests on, a sentence each.
    pub evidence: Vec<String>,
    /// What it means, and a change to try.
    pub advice: String,
    /// The part of the total time at stake, from 0 to 1. For a leak, the part of the memory.
    pub share: f64,
    /// `None` for a program-wide finding.
    pub place: Option<SourcePlace>,
    /// Other places that play a part, each with a note.
    pub related: Vec<(SourcePlace, String)>,
    pub traces: Vec<TraceId>,
    /// Where settings alone are the cure: `maxtrace=8000`, `jit=off`, `setpause=400`, `+sbwt none`.
    pub settings: Vec<String>,
}

impl Finding {
    pub const LEAK: &str = "leak";

    /// What its share is a part of.
    pub fn stake(&self) -> &'static str {
        if self.rule == Self::LEAK { "memory" } else { "time" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourcePlace {
    pub function: FunctionId,
    pub line: Option<u32>,
}
