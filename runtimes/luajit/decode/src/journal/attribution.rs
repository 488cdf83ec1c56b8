//! The inlined frames that each machine instruction of a trace stands for.

use vmscope_luajit_vm::protocol::{Callable, FunctionWord, NONE};
use vmscope_luajit_vm::raw::FrameLink;
use vmscope_model::{Lines, Order, TraceBody};

use super::functions::Resolver;
use super::raw_body::{RawBody, RawSnapshot};
use super::replay::{self, Path, Program};
use crate::code::lines_between;
use crate::listing::Processor;
use crate::listing::machine::{Disassembly, is_silent};

/// A frame, not yet resolved to the model's ids.
#[derive(Clone, Copy, PartialEq)]
pub struct RawFrame {
    pub function: FunctionWord,
    pub pc: u32,
    pub lines: Option<Lines>,
}

impl RawFrame {
    pub fn is_lua(&self) -> bool {
        matches!(self.function.unpack(), Some(Callable::Lua(_)))
    }

    pub fn at((function, pc): (FunctionWord, u32), functions: &Resolver<'_>) -> Self {
        let line = functions.lua(function).and_then(|lua| lua.prototype.line(pc));
        Self { function, pc, lines: line.map(Lines::single) }
    }
}

#[derive(Clone, Copy)]
struct Node {
    caller: Option<u32>,
    frame: RawFrame,
    /// The VM's count of frames, which includes those for varargs and metamethods.
    depth: u16,
}

struct Instruction {
    end: u32,
    snapshot: Option<u16>,
    ir: Option<(u32, u32)>,
}

pub struct Attribution {
    /// A tree of the positions that the trace passes through.
    nodes: Vec<Node>,
    /// By IR instruction, for those that have machine code of their own.
    ir_nodes: Vec<Option<u32>>,
    snapshot_nodes: Vec<Option<u32>>,
    instructions: Vec<Instruction>,
    /// Where the loop starts, and the end of the jump that leads back there.
    back_edge: Option<(u32, u32)>,
}

pub struct Attributed {
    pub offset: u32,
    pub snapshot: Option<u16>,
    /// Outermost first. The first is the frame that the trace started in.
    pub frames: Vec<RawFrame>,
}

/// The code that a trace may run.
struct Inlined<'a> {
    functions: &'a Resolver<'a>,
    /// The Lua functions among its constants, after the last part of their names.
    callees: Vec<(String, FunctionWord)>,
}

fn last_part(name: &str) -> &str {
    name.rsplit(['.', ':']).next().unwrap_or(name)
}

impl<'a> Inlined<'a> {
    fn new(raw: &RawBody<'_>, functions: &'a Resolver<'a>) -> Self {
        let constants = raw.objects.iter().map(|(_, word, _)| FunctionWord(*word));
        let named =
            |function| Some((last_part(&functions.lua(function)?.own_name()?).into(), function));
        let mut callees = Vec::from_iter(constants.filter_map(named));
        callees.order_by_key(|(_, function)| function.0);
        callees.dedup();
        Self { functions, callees }
    }
}

impl Program for Inlined<'_> {
    fn instruction(&self, function: FunctionWord, pc: u32) -> Option<(&'static str, Option<u32>)> {
        self.functions.instruction(function, pc)
    }

    fn callee(&self, function: FunctionWord, pc: u32) -> Option<FunctionWord> {
        let called = self.functions.callee_name(function, pc)?;
        let mut fitting = self.callees.iter().filter(|(name, _)| name == last_part(&called));
        fitting.next().filter(|_| fitting.next().is_none()).map(|(_, callee)| *callee)
    }
}

impl Attribution {
    /// Without `may_replay`, code that has no steps is known only by its snapshots.
    pub fn new(
        raw: &RawBody<'_>,
        body: &TraceBody,
        may_replay: bool,
        functions: &Resolver<'_>,
    ) -> Self {
        let code = Disassembly::new(body, Processor::own());
        let instructions = code.rows.iter().map(|row| Instruction {
            end: row.end(),
            snapshot: row.snapshot,
            ir: row.ir,
        });
        let jumps_back = |start: u32| {
            let target = body.machine.address.wrapping_add(start.into());
            Some((start, code.rows.iter().rfind(|row| row.target == Some(target))?.end()))
        };
        let mut this = Self {
            nodes: Vec::new(),
            ir_nodes: Vec::new(),
            snapshot_nodes: Vec::new(),
            instructions: instructions.collect(),
            back_edge: body.machine.loop_offset.and_then(jumps_back),
        };
        let mut current = None;
        for (index, RawSnapshot { resume, links, .. }) in raw.snapshots().enumerate() {
            let callers = this.add_callers(&links, functions);
            current = if index == 0 { callers } else { current };
            let leaf = functions
                .locate(resume)
                .map(|(function, pc)| this.add(callers, function, pc, 0, functions));
            this.snapshot_nodes.push(leaf.or(callers));
        }
        if raw.steps.is_empty() {
            this.infer_ir_nodes(body, may_replay, &Inlined::new(raw, functions));
            return this;
        }
        let mut step_nodes = Vec::with_capacity(raw.steps.len());
        for step in &raw.steps {
            // A vararg function's header is recorded one frame below its body.
            let is_over = |node: &Node| {
                node.depth >= step.depth
                    || (node.frame.pc == 0 && node.frame.function == step.function)
            };
            while let Some(node) = current.map(|node| this.nodes[node as usize]).filter(is_over) {
                current = node.caller;
            }
            current = Some(this.add(current, step.function, step.pc, step.depth, functions));
            step_nodes.extend(current);
        }
        let node = |ir: &vmscope_model::IrInstruction| {
            step_nodes.get(ir.step.filter(|_| !is_silent(ir))? as usize).copied()
        };
        this.ir_nodes = body.ir.iter().map(node).collect();
        this
    }

    /// Without steps, a snapshot's code has all lines up to the next one, and the IR is replayed.
    fn infer_ir_nodes(&mut self, body: &TraceBody, may_replay: bool, program: &Inlined<'_>) {
        let resumes =
            Vec::from_iter(self.snapshot_nodes.iter().map(|node| Some(self.path((*node)?))));
        let after_last = (body.machine.loop_offset)
            .and_then(|start| body.snapshots.iter().rposition(|snapshot| snapshot.offset <= start));
        let covered = |index: usize| {
            let number =
                |index: usize| body.snapshots.get(index).map_or(u32::MAX, |it| it.ir) as usize;
            let all = body.ir.iter().enumerate().take(number(index + 1).saturating_sub(1));
            all.skip(number(index).saturating_sub(1)).filter(|(_, it)| !is_silent(it))
        };
        let positions =
            |frames: &[RawFrame]| Path::from_iter(frames.iter().map(|it| (it.function, it.pc)));
        let frames = |path: Path| {
            Vec::from_iter(path.into_iter().map(|it| RawFrame::at(it, program.functions)))
        };
        self.ir_nodes = vec![None; body.ir.len()];
        for (index, from) in resumes.iter().enumerate() {
            let Some(from) = from else { continue };
            let next = Some(index + 1).filter(|next| *next < resumes.len()).or(after_last);
            let to = next.and_then(|next| resumes.get(next)?.as_ref()).unwrap_or(from);
            self.snapshot_nodes[index] = self.add_path(span(from, to, program.functions));
            if !may_replay {
                continue;
            }
            let (numbers, ir): (Vec<_>, Vec<_>) = covered(index).unzip();
            let following = covered(index + 1).next().map(|(_, it)| it);
            let origins =
                replay::origins(program, [&positions(from), &positions(to)], &ir, following);
            for (number, paths) in numbers.into_iter().zip(origins.unwrap_or_default()) {
                let common = paths.into_iter().map(frames).reduce(in_common);
                self.ir_nodes[number] = self.add_path(common.unwrap_or_default());
            }
        }
    }

    fn add_path(&mut self, frames: Vec<RawFrame>) -> Option<u32> {
        frames.into_iter().fold(None, |caller, frame| {
            self.nodes.push(Node { caller, frame, depth: 0 });
            Some(self.nodes.len() as u32 - 1)
        })
    }

    fn add(
        &mut self,
        caller: Option<u32>,
        function: FunctionWord,
        pc: u32,
        depth: u16,
        functions: &Resolver<'_>,
    ) -> u32 {
        self.nodes.push(Node { caller, frame: RawFrame::at((function, pc), functions), depth });
        self.nodes.len() as u32 - 1
    }

    fn add_callers(&mut self, links: &[FrameLink], functions: &Resolver<'_>) -> Option<u32> {
        let mut caller = None;
        for (depth, link) in (0..).zip(links) {
            let position = match *link {
                FrameLink::Lua(next) => functions.locate(next.wrapping_sub(4)),
                FrameLink::ProtectedCall(_) => {
                    functions.protected_call().map(|pcall| (pcall, NONE))
                }
                _ => None,
            };
            caller = position
                .map(|(function, pc)| self.add(caller, function, pc, depth, functions))
                .or(caller);
        }
        caller
    }

    fn path(&self, innermost: u32) -> Vec<RawFrame> {
        let nodes =
            std::iter::successors(Some(innermost), |node| self.nodes[*node as usize].caller);
        let mut frames: Vec<_> = nodes.map(|node| self.nodes[node as usize].frame).collect();
        frames.reverse();
        frames
    }

    /// `offset` is where the processor was to go on, so the instruction that took the time ends there.
    pub fn attribute(&self, offset: u32) -> Attributed {
        let offset =
            self.back_edge.filter(|(start, _)| *start == offset).map_or(offset, |(_, end)| end);
        let found = self.instructions.partition_point(|instruction| instruction.end < offset);
        let Some(instruction) = self.instructions.get(found) else {
            return Attributed { offset, snapshot: None, frames: Vec::new() };
        };
        let range = instruction.ir.and_then(|(first, last)| {
            self.ir_nodes.get(first.checked_sub(1)? as usize..last as usize)
        });
        let mut nodes: Vec<u32> = range.unwrap_or_default().iter().flatten().copied().collect();
        nodes.dedup();
        if nodes.is_empty() {
            nodes.extend(
                instruction
                    .snapshot
                    .and_then(|snapshot| *self.snapshot_nodes.get(usize::from(snapshot))?),
            );
        }
        let common =
            nodes.iter().map(|node| self.path(*node)).reduce(in_common).unwrap_or_default();
        Attributed { offset, snapshot: instruction.snapshot, frames: common }
    }
}

/// The frames that two snapshots share, the innermost with all lines from one to the other.
fn span(from: &[RawFrame], to: &[RawFrame], functions: &Resolver<'_>) -> Vec<RawFrame> {
    let mut frames = in_common(to.to_vec(), from.to_vec());
    let depth = frames.len().saturating_sub(1);
    if let Some(leaf) = frames.last_mut()
        && let Some(lua) = functions.lua(leaf.function)
    {
        let start = from[depth].pc;
        let end =
            to.get(depth).filter(|end| end.function == leaf.function).map_or(start, |end| end.pc);
        leaf.lines = lines_between(&lua.prototype, &functions.vocabulary().bytecode, start, end);
        leaf.pc =
            if leaf.lines.is_some_and(|lines| lines.first < lines.last) { NONE } else { start };
    }
    frames
}

/// The frames that two paths share. Where they part within one function, that has a range of lines.
fn in_common(mut shared: Vec<RawFrame>, other: Vec<RawFrame>) -> Vec<RawFrame> {
    let same = shared.iter().zip(&other).take_while(|(one, other)| one == other).count();
    let parting =
        shared.get(same).zip(other.get(same)).filter(|(one, other)| one.function == other.function);
    let merged = parting.map(|(one, other)| {
        let lines = one.lines.zip(other.lines).map(|(one, other)| one.span(other));
        // Within one line, the later instruction is the likelier: most code prepares for what follows.
        let pc = if lines.is_some_and(|lines| lines.first == lines.last) { other.pc } else { NONE };
        RawFrame { function: one.function, pc, lines }
    });
    // Paths that start in different functions have a tail call or a return between them.
    if same == 0 && merged.is_none() {
        return other;
    }
    shared.truncate(same);
    shared.extend(merged);
    shared
}
