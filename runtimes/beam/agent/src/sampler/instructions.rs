//! What the calls in compiled code are for, as `vmscope_instructions` shows.

use rustc_hash::FxHashMap;

use super::erts::Erts;
use super::lookup::CodeTables;
use super::machine;
use super::memory::Mapped;
use super::module::Module;
use super::ranges::MOST_MODULES;
use super::routines::unambiguous;
use super::terms::Term;
use crate::wire::routine::Routine::{self, *};

/// By the address that is called: that of a C function, or of code that all modules share.
pub struct Instructions(FxHashMap<usize, Routine>);

impl Instructions {
    pub fn read(erts: &Erts, tables: &CodeTables, examples: Term) -> Self {
        let (mut spans, memory) = (Vec::with_capacity(MOST_MODULES), &tables.permanent);
        tables.ranges.copy(&mut spans);
        let mut seen = Vec::new();
        for module in spans.iter().filter_map(|&span| Module::read(&tables.header, memory, span)) {
            let functions = module.functions(erts, &tables.header, memory);
            for code in functions.take_while(|code| code.mfa.module == examples) {
                let routine = routine(erts.atom_text(code.mfa.function, &mut [0; 64]));
                // The jumps after the last function serve the whole module.
                let targets = machine::targets(memory, code.header..code.end, false).into_iter();
                let targets = targets.map(|target| machine::follow_jump(memory, target));
                seen.extend(targets.map(|target| (target, routine)));
            }
        }
        // An append also writes its segments, as the other examples do.
        let (mut appends, others): (Vec<_>, Vec<_>) =
            seen.into_iter().partition(|&(_, routine)| routine == Some(AppendBinary));
        appends.retain(|(target, _)| others.iter().all(|(other, _)| other != target));
        Self(unambiguous(others.into_iter().chain(appends)))
    }

    /// The routine of the call that returns to this address.
    pub fn before(&self, memory: &Mapped, return_address: usize) -> Option<Routine> {
        let target = machine::target_before(memory, return_address)?;
        self.0.get(&target).or_else(|| self.0.get(&machine::follow_jump(memory, target))).copied()
    }
}

fn routine(function: &[u8]) -> Option<Routine> {
    // The compiler may make a function of a comprehension: `-name/3-lbc$^0/2-0-`.
    let name = function.strip_prefix(b"-").unwrap_or(function).split(|&it| it == b'/').next()?;
    Some(match name {
        b"append_binary" => AppendBinary,
        b"arithmetic" => Arithmetic,
        b"bignum" => Bignum,
        b"build_binary" => BuildBinary,
        b"call" => Call,
        b"compare" => Compare,
        b"copy_binary" => CopyBinary,
        b"dictionary" => Dictionary,
        b"length" => Length,
        b"mailbox" => Mailbox,
        b"map" => Map,
        b"match_binary" => MatchBinary,
        _ => return None,
    })
}
