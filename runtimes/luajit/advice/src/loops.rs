//! The loops of a function's bytecode.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use vmscope_model::{Function, FunctionId, Instruction, Order, Place, Profile};

#[derive(Clone)]
pub struct Loop {
    /// The instruction that counts its iterations.
    pub head: Place,
    pub pcs: RangeInclusive<u32>,
    /// Lower slots hold the locals that were declared before the loop.
    pub first_slot: u32,
}

impl Loop {
    pub fn contains(&self, place: Place) -> bool {
        place.function == self.head.function && place.pc.is_some_and(|pc| self.pcs.contains(&pc))
    }
}

pub struct Loops<'a> {
    profile: &'a Profile,
    /// Shortest first.
    known: RefCell<FxHashMap<FunctionId, Rc<[Loop]>>>,
}

impl<'a> Loops<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, known: RefCell::default() }
    }

    /// Innermost first.
    pub fn around(&self, place: Place) -> impl Iterator<Item = Loop> + use<> {
        let find = || loops_of(place.function, &self.profile.functions[place.function]);
        let loops = self.known.borrow_mut().entry(place.function).or_insert_with(find).clone();
        (0..loops.len()).map(move |index| loops[index].clone()).filter(move |it| it.contains(place))
    }

    /// The head of the innermost loop, or else the function's entry: where a root trace that
    /// covers this place would start.
    pub fn region(&self, place: Place) -> Place {
        self.around(place).next().map_or(entry(place.function), |it| it.head)
    }
}

pub fn entry(function: FunctionId) -> Place {
    Place { function, pc: Some(0) }
}

pub fn is_entry(region: Place) -> bool {
    region == entry(region.function)
}

/// An instruction's operand, if that is a number.
pub fn operand(instruction: &Instruction, position: usize) -> Option<u32> {
    instruction.operands.split_ascii_whitespace().nth(position)?.parse().ok()
}

fn loops_of(id: FunctionId, function: &Function) -> Rc<[Loop]> {
    /// A generic `for` keeps its iterator, state and control variable below its operand.
    const HIDDEN_SLOTS: u32 = 3;
    let as_loop = |head: &Instruction| {
        let (target, slot) = (head.target?, operand(head, 0)?);
        let (pcs, first_slot) = match head.opcode.as_str() {
            "FORL" => (target..=head.pc, slot),
            "ITERL" => (target..=head.pc, slot.saturating_sub(HIDDEN_SLOTS)),
            "LOOP" => {
                // The test of a `while` comes before its LOOP, and the last jump leads back there.
                let last = target.checked_sub(1)?.max(head.pc);
                let back = function.instruction(last)?.target.unwrap_or(head.pc);
                (back.min(head.pc)..=last, slot)
            }
            _ => return None,
        };
        Some(Loop { head: Place { function: id, pc: Some(head.pc) }, pcs, first_slot })
    };
    let mut loops: Vec<_> = function.code.iter().filter_map(as_loop).collect();
    loops.order_by_key(|it| it.pcs.end().saturating_sub(*it.pcs.start()));
    loops.into()
}
