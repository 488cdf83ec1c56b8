//! The lines that may run between two snapshots, for a trace whose bytecode was not recorded.

use vmscope_model::Lines;

use super::prototype::Prototype;
use crate::vocabulary::bytecode::Opcodes;

/// `from` and `to` are where the two snapshots resume. For a branch, that is the way that the
/// trace does not take, so both ways of each branch that leads there count as well.
pub fn lines_between(
    prototype: &Prototype,
    opcodes: &Opcodes,
    from: u32,
    to: u32,
) -> Option<Lines> {
    let jumps = || {
        let numbered = (0u32..).zip(&prototype.code);
        let jumps = numbered.filter(|(_, code)| opcodes.get(code.opcode()).operands[2] == b'j');
        jumps.map(|(pc, code)| [pc, code.target(pc)])
    };
    let leads_there =
        |[pc, target]: &[u32; 2]| [pc + 1, *target].iter().any(|way| [from, to].contains(way));
    let goes_round = jumps().find(|[pc, target]| to <= from && from <= *pc && *target <= to);
    let ends = jumps().filter(leads_there).chain(goes_round).flatten();
    let (first, last) =
        ends.fold((from.min(to), from.max(to)), |(first, last), pc| (first.min(pc), last.max(pc)));
    // Lines do not rise with the pc: a loop's last instruction has the line of its first.
    (first..=last).map_while(|pc| prototype.line(pc)).map(Lines::single).reduce(Lines::span)
}
