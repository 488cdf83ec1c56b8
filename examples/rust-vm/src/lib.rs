//! A small stack VM. All that profiling adds to it is [`Machine::new`] and three calls in
//! [`Machine::run`].
#![forbid(unsafe_code)]

pub mod primes;

use vmscope_sdk::{Error, Function, FunctionId, Instruction, Opcode, Profiler, Recorder};

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Push,
    Load,
    Store,
    Add,
    Multiply,
    Remainder,
    Less,
    Jump,
    JumpIfZero,
    /// Takes one argument, which becomes the callee's first variable.
    Call,
    Return,
}

pub struct Routine {
    pub name: &'static str,
    /// Each instruction's opcode and operand.
    pub code: Vec<(Op, u32)>,
    pub lines: Vec<u32>,
}

pub struct Machine<'a> {
    routines: &'a [Routine],
    ids: Vec<FunctionId>,
    recorder: Recorder,
    stack: Vec<u32>,
}

impl<'a> Machine<'a> {
    pub fn new(routines: &'a [Routine], file: &str, profiler: &Profiler) -> Result<Self, Error> {
        use Op::*;
        for op in
            [Push, Load, Store, Add, Multiply, Remainder, Less, Jump, JumpIfZero, Call, Return]
        {
            let opcode = Opcode::new(format!("{op:?}"));
            let opcode = match op {
                Load => opcode.reads(1),
                Store => opcode.writes(1),
                JumpIfZero => opcode.branch(),
                _ => opcode,
            };
            profiler.define_opcode(op as u32, opcode)?;
        }
        let mut ids = Vec::new();
        for Routine { name, code, lines } in routines {
            let listing = code.iter().zip(lines).zip(0..).map(|((&(op, operand), line), pc)| {
                let instruction = Instruction::new(pc, op as u32).line(*line);
                match op {
                    Jump | JumpIfZero => instruction.operands(operand.to_string()).target(operand),
                    Push | Load | Store => instruction.operands(operand.to_string()),
                    Call => instruction.operands(routines[operand as usize].name),
                    _ => instruction,
                }
            });
            ids.push(profiler.define_function(Function::new(*name).file(file).listing(listing))?);
        }
        Ok(Self { routines, ids, recorder: profiler.recorder("main"), stack: Vec::new() })
    }

    /// Without `PROFILED` the calls are not compiled in, so a run that records nothing is free.
    pub fn run<const PROFILED: bool>(&mut self, routine: usize, argument: u32) -> u32 {
        if PROFILED {
            self.recorder.enter(self.ids[routine]);
        }
        let code = &self.routines[routine].code;
        let mut variables = [argument, 0, 0, 0];
        let mut pc = 0;
        loop {
            let (op, operand) = code[pc as usize];
            if PROFILED {
                self.recorder.step(pc, op as u32);
            }
            pc += 1;
            match op {
                Op::Push => self.stack.push(operand),
                Op::Load => self.stack.push(variables[operand as usize]),
                Op::Store => variables[operand as usize] = self.pop(),
                Op::Add => self.combine(u32::wrapping_add),
                Op::Multiply => self.combine(u32::wrapping_mul),
                Op::Remainder => self.combine(|left, right| left % right),
                Op::Less => self.combine(|left, right| u32::from(left < right)),
                Op::Jump => pc = operand,
                Op::JumpIfZero => {
                    if self.pop() == 0 {
                        pc = operand;
                    }
                }
                Op::Call => {
                    let argument = self.pop();
                    let result = self.run::<PROFILED>(operand as usize, argument);
                    self.stack.push(result);
                }
                Op::Return => break,
            }
        }
        if PROFILED {
            self.recorder.leave();
        }
        self.pop()
    }

    #[inline]
    fn pop(&mut self) -> u32 {
        self.stack.pop().expect("the code keeps its stack balanced")
    }

    #[inline]
    fn combine(&mut self, operation: impl Fn(u32, u32) -> u32) {
        let (right, left) = (self.pop(), self.pop());
        self.stack.push(operation(left, right));
    }
}
