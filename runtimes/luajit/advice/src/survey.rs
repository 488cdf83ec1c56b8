//! The common survey, with what only LuaJIT's rules ask.

pub use vmscope_advice::{LARGE, NOTABLE, SLIGHT, Spot, Stake, group, is_script};
use vmscope_luajit_decode::inference;
use vmscope_model::*;

use super::LuaJitDialect;
use super::loops::{Loops, is_entry};

pub struct Survey<'a> {
    common: vmscope_advice::Survey<'a>,
    pub loops: Loops<'a>,
}

impl<'a> std::ops::Deref for Survey<'a> {
    type Target = vmscope_advice::Survey<'a>;

    fn deref(&self) -> &Self::Target {
        &self.common
    }
}

impl<'a> Survey<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            common: vmscope_advice::Survey::new(profile, &LuaJitDialect),
            loops: Loops::new(profile),
        }
    }

    pub fn body(&self, trace: TraceId) -> Option<&'a TraceBody> {
        self.profile.traces[trace].body.as_deref()
    }

    pub fn instruction(&self, place: Place) -> Option<&'a Instruction> {
        self.profile.functions[place.function].instruction(place.pc?)
    }

    pub fn opcode(&self, place: Place) -> &'static str {
        self.instruction(place).map_or("", |instruction| instruction.opcode.as_str())
    }

    /// The last of these steps that is in the program's own code, and not in a built-in.
    pub fn last_own(&self, steps: &[Step]) -> Option<Place> {
        let mut places = steps.iter().rev().map(|step| step.place);
        places.find(|place| is_script(self.profile, place.function))
    }

    /// The place in the program's own code that an IR instruction came from.
    pub fn origin(&self, body: &TraceBody, instruction: &IrInstruction) -> Option<Place> {
        if !body.steps.is_empty() {
            return self.last_own(body.steps.get(..=instruction.step? as usize)?);
        }
        let number = body.ir.iter().position(|it| std::ptr::eq(it, instruction))? as u32 + 1;
        let function = body.snapshots[inference::snapshot_at(body, number)?].resume?.function;
        let code = |pc| {
            self.profile.functions[function]
                .instruction(pc)
                .map(|it| (it.opcode.as_str(), it.target))
        };
        Some(Place { function, pc: Some(inference::sole_origin(body, number, &code)?) })
    }

    /// A parameter of the JIT, such as `maxtrace`.
    pub fn parameter(&self, thread: ThreadId, name: &str) -> Option<u64> {
        self.profile.process_of(thread).setting(name)?.parse().ok()
    }

    /// A loop or a function, by its head.
    pub fn region_name(&self, region: Place) -> String {
        let name = self.name(region.function);
        if is_entry(region) { format!("`{name}`") } else { format!("the loop in `{name}`") }
    }
}
