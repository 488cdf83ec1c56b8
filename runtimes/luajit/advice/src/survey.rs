//! The common survey, with what only LuaJIT's rules ask.

pub use vmscope_advice::{LARGE, NOTABLE, SLIGHT, Spot, Stake, group, is_script, per_line};
use vmscope_luajit_decode::{activities, inference};
use vmscope_model::*;

use super::LuaJitDialect;
use super::flow::Call;
use super::loops::{Loop, Loops, is_entry};

pub fn allocates(spot: &Spot) -> bool {
    activities::MAKING_GARBAGE.iter().any(|activity| spot.does(activity))
}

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

    /// A closure's instruction is on the line of its `end`, so this gives that of its start.
    pub fn source(&self, place: Place) -> SourcePlace {
        let closure = self.instruction(place).filter(|it| it.opcode == "FNEW");
        let start = closure
            .and_then(|it| it.comment.rsplit(':').next()?.parse().ok())
            .filter(|line| *line > 0);
        SourcePlace { line: start.or(self.profile.line(place)), function: place.function }
    }

    pub fn body(&self, trace: TraceId) -> Option<&'a TraceBody> {
        self.profile.traces[trace].body.as_deref()
    }

    pub fn instruction(&self, place: Place) -> Option<&'a Instruction> {
        self.profile.functions[place.function].instruction(place.pc?)
    }

    /// An instruction's position in its function's code.
    pub fn position(&self, place: Place) -> Option<usize> {
        self.profile.functions[place.function]
            .code
            .binary_search_by_key(&place.pc?, |it| it.pc)
            .ok()
    }

    /// The positions at which a frame may stand, the likeliest first. In a trace its pc is inferred.
    pub fn positions(&self, frame: Frame) -> impl Iterator<Item = usize> {
        let code = self.profile.functions[frame.function].code.iter().enumerate();
        let on_lines = code.filter(move |(_, it)| {
            frame.lines.zip(it.line).is_some_and(|(lines, line)| lines.contains(line))
        });
        let own = self.position(Place { function: frame.function, pc: frame.pc });
        own.into_iter().chain(on_lines.map(|(at, _)| at).filter(move |_| own.is_none()))
    }

    /// The calls at which a frame may stand, the likeliest first.
    pub fn calls(&self, frame: Frame) -> impl Iterator<Item = Call<'a>> {
        let code = &self.profile.functions[frame.function].code;
        self.positions(frame).filter_map(move |at| Call::at(code, at))
    }

    pub fn loop_body(&self, around: &Loop) -> Vec<&'a Instruction> {
        let code = self.profile.functions[around.head.function].code.iter();
        code.filter(|it| around.pcs.contains(&it.pc)).collect()
    }

    /// Adds the collector's time, if the stake does most of the allocating.
    pub fn with_garbage<'b>(&'b self, stake: Stake<'b>) -> Stake<'b> {
        self.with_garbage_from(stake, 0.6)
    }

    pub fn with_garbage_from<'b>(&'b self, mut stake: Stake<'b>, least_share: f64) -> Stake<'b> {
        let all: Stake<'_> = self.all().filter(|spot| allocates(spot)).collect();
        if stake.time_where(allocates).share_of(all.time()) >= least_share {
            stake.0.retain(|spot| spot.state() != State::Gc);
            stake.0.extend(self.open().filter(|spot| {
                spot.state() == State::Gc && self.callee_name(spot) != "collectgarbage"
            }));
        }
        stake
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
