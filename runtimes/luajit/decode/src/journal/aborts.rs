//! `ABORT` records.

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use vmscope_collect::Definition;
use vmscope_journal::Cursor;
use vmscope_luajit_vm::protocol::{self, Callable, FunctionWord, NONE, Start};
use vmscope_model::*;

use super::Scene;
use crate::code::inference::first_in_region;
use crate::vocabulary::aborts::REASONS;
use crate::vocabulary::{Vocabulary, familiar_name};

const MOST_KINDS: usize = 1 << 14;

/// What attempts that failed alike have in common.
#[derive(PartialEq, Eq, Hash)]
pub struct AbortKey {
    pub origin: Origin,
    start: Place,
    place: Place,
    reason: String,
}

/// Adds the aborts that can come again. One in a function that is gone would keep that for hours.
pub fn hold_recurring<'a>(
    aborts: impl Iterator<Item = (&'a AbortKey, &'a AbortId)>,
    held: &mut Vec<Definition>,
) {
    let alive: FxHashSet<Definition> = held.iter().copied().collect();
    let is_alive = |place: Place| alive.contains(&place.function.into());
    let recurring = aborts.filter(|(key, _)| is_alive(key.start) && is_alive(key.place));
    held.extend(recurring.map(|(_, id)| Definition::from(*id)));
}

struct Cause {
    code: Name,
    reason: String,
    subject: Option<String>,
}

fn read_cause(record: &mut Cursor<'_>, vocabulary: &Vocabulary) -> Option<Cause> {
    let (error, number, function) = (record.u32()?, record.u32()?, FunctionWord(record.u64()?));
    let message = super::read_text(record)?;
    let (code, pattern) = match REASONS.get(error as usize).filter(|_| vocabulary.knows_jit) {
        Some(known) => *known,
        None if error == NONE => {
            let (code, reason) = REASONS[0];
            return Some(Cause {
                code: code.into(),
                reason: reason.into(),
                subject: Some(message),
            });
        }
        None => {
            return Some(Cause {
                code: "UNKNOWN".into(),
                reason: format!("error {error}"),
                subject: None,
            });
        }
    };
    // The VM passes the subject of the last error that had one, whatever this one is.
    let subject = match (code, function.unpack()) {
        ("NYIBC" | "NYIIR", _) if number == NONE => None,
        ("NYIBC", _) => Some(vocabulary.bytecode.get(number as u8).name.to_string()),
        ("NYIIR", _) => Some(vocabulary.ir.opcode(number as u8).name.to_string()),
        ("NYIFFU", Some(Callable::Builtin(id))) => Some(familiar_name(&vocabulary.builtin(id))),
        _ => None,
    };
    Some(Cause {
        code: code.into(),
        reason: pattern.replace("{}", subject.as_deref().unwrap_or("?")),
        subject,
    })
}

impl Scene<'_> {
    /// From outside, only an abort's start and error are seen. Gives its likely pc, with the
    /// subject or the last steps where the bytecode has something that causes such an error.
    fn infer_place(&self, start: Start, cause: &mut Cause, steps: &mut Vec<u8>) -> u32 {
        let code = |pc| self.functions.instruction(start.function, pc);
        let find = |opcodes: &[&str]| first_in_region(&code, start.pc, opcodes);
        let mut infer = || match cause.code.as_str() {
            "NYIBC" => {
                let pc = find(&["FNEW", "UCLO"])?;
                let (opcode, _) = code(pc)?;
                cause.reason = cause.reason.replace('?', &format!("{opcode} (inferred)"));
                cause.subject = Some(opcode.into());
                Some(pc)
            }
            // The error is then about the caller, to which the trace has returned.
            "NYIRETL" | "LLEAVE" | "CJITOFF" if start.pc == 0 => {
                let is_only_call = cause.code != "CJITOFF" || find(&["CALL", "CALLM"]).is_none();
                let pc = find(&["CALLT", "CALLMT"]).filter(|_| is_only_call)?;
                let name = self.functions.callee_name(start.function, pc)?;
                let builtin = Callable::Builtin(self.functions.vocabulary().builtin_id(&name)?);
                let instruction = self.functions.lua(start.function)?.prototype.instruction(pc)?.0;
                let call = protocol::Step {
                    function: start.function,
                    pc,
                    instruction,
                    ..Default::default()
                };
                for step in [
                    call,
                    protocol::Step { function: FunctionWord::pack(builtin), pc: NONE, ..call },
                ] {
                    steps.extend(step.heading().into_iter().chain([step.to_bytes()]).flatten());
                }
                Some(pc)
            }
            _ => None,
        };
        infer().unwrap_or(start.pc)
    }

    pub fn abort(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (at_ns, number) = (self.read_time(&mut record)?, record.u16()?.into());
        let (start, blacklisted) = (Start::read(&mut record)?, record.u8()? != 0);
        let (mut function, mut pc) = (FunctionWord(record.u64()?), record.u32()?);
        let mut cause = read_cause(&mut record, &self.functions.vocabulary())?;
        let mut steps = Cow::Borrowed(record.bytes()?);
        if pc == NONE && function == FunctionWord::default() {
            (function, pc) = (start.function, self.infer_place(start, &mut cause, steps.to_mut()));
        }
        let Cause { code, reason, subject } = cause;

        let (origin, attempt) = (self.state.origin(start), Attempt { at_ns, number });
        let (start, place) =
            (self.functions.place(start.function, start.pc), self.functions.place(function, pc));
        let key = AbortKey { origin, start, place, reason };
        self.state.note_abort(code);
        let abort = if let Some(known) = self.state.aborts.get(&key) {
            self.functions.out.push(Fact::Attempt(*known, attempt));
            *known
        } else {
            let steps = if self.budget.spend(at_ns, steps.len()) {
                protocol::Step::read_all(&steps)
            } else {
                Vec::new()
            };
            let (thread, steps) = (self.thread(), self.functions.steps(&steps));
            let (reason, attempts) = (key.reason.clone(), vec![attempt]);
            let id = self.functions.out.abort(Abort {
                thread,
                code,
                reason,
                subject,
                origin,
                start,
                place,
                attempts,
                steps,
            });
            if self.state.aborts.len() >= MOST_KINDS {
                self.state.aborts.clear();
            }
            self.state.aborts.insert(key, id);
            id
        };
        if blacklisted {
            self.functions.out.push(Fact::Blacklisting(Blacklisting {
                at_ns,
                place: start,
                abort,
            }));
        }
        Some(())
    }
}

#[test]
fn an_abort_is_held_only_while_its_functions_are() {
    let key = |functions: [u32; 2]| {
        let [start, place] = functions.map(|id| Place { function: FunctionId(id), pc: None });
        AbortKey { origin: Origin::Root, start, place, reason: String::new() }
    };
    let (keys, ids) = ([[0, 1], [1, 0], [0, 0]].map(key), [0, 1, 2].map(AbortId));
    let mut held = vec![FunctionId(0).into()];
    hold_recurring(keys.iter().zip(&ids), &mut held);
    assert_eq!(held[1..], [AbortId(2).into()]);
}
