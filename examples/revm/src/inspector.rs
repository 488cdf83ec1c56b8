//! A revm inspector that records each instruction, and the gas that it took itself.

use std::collections::HashMap;
use std::mem;

use revm::Inspector;
use revm::bytecode::opcode::{self, OpCode};
use revm::interpreter::interpreter_types::{InputsTr, Jumps};
use revm::interpreter::{
    CallInputs, CallOutcome, CreateInputs, CreateOutcome, Interpreter, InterpreterResult,
};
use revm::primitives::{B256, hex};
use vmscope_sdk::{CostId, Error, Function, FunctionId, Instruction, Opcode, Profiler, Recorder};

pub struct GasProfiler {
    profiler: Profiler,
    recorder: Recorder,
    gas: CostId,
    /// By the hash of their code.
    contracts: HashMap<B256, FunctionId>,
    calls: Vec<Call>,
    remaining_before: u64,
    /// What the latest instruction took. A call's includes what it passes on, so it has to wait.
    uncharged: u64,
}

struct Call {
    /// False for a precompiled contract, and for an account without code.
    has_code: bool,
}

impl GasProfiler {
    pub fn new(profiler: &Profiler) -> Result<Self, Error> {
        for number in 0..=u8::MAX {
            let described = Opcode::new(OpCode::name_by_op(number));
            let described = match number {
                opcode::JUMPI => described.branch(),
                opcode::MLOAD | opcode::SLOAD | opcode::TLOAD => described.reads(1),
                opcode::MSTORE | opcode::MSTORE8 | opcode::SSTORE | opcode::TSTORE => {
                    described.writes(1)
                }
                _ => described,
            };
            profiler.define_opcode(number.into(), described)?;
        }
        Ok(Self {
            profiler: profiler.clone(),
            recorder: profiler.recorder("evm"),
            gas: profiler.define_cost("gas", "gas")?,
            contracts: HashMap::new(),
            calls: Vec::new(),
            remaining_before: 0,
            uncharged: 0,
        })
    }

    fn charge(&mut self) {
        let gas = mem::take(&mut self.uncharged);
        if gas > 0 && self.calls.iter().any(|call| call.has_code) {
            self.recorder.charge(self.gas, gas);
        }
    }

    fn begin(&mut self, gas_limit: u64) {
        self.uncharged = self.uncharged.saturating_sub(gas_limit);
        self.charge();
        self.calls.push(Call { has_code: false });
    }

    fn end(&mut self, result: &InterpreterResult) {
        let has_code = self.calls.last().is_some_and(|call| call.has_code);
        if !has_code {
            self.uncharged += result.gas.spent();
        }
        if result.is_error() {
            // A failure burns all that is left.
            self.uncharged += result.gas.remaining();
        }
        self.charge();
        self.calls.pop();
        if has_code {
            self.recorder.leave();
        }
    }
}

fn listing(code: &[u8]) -> impl Iterator<Item = Instruction> {
    let pushed = |pc: usize| match code[pc] {
        push @ opcode::PUSH1..=opcode::PUSH32 => usize::from(push - opcode::PUSH0),
        _ => 0,
    };
    let first = (!code.is_empty()).then_some(0);
    let next = move |pc: &usize| Some(pc + 1 + pushed(*pc)).filter(|next| *next < code.len());
    std::iter::successors(first, next).map(move |pc| {
        let listed = Instruction::new(pc as u32, code[pc].into());
        match code.get(pc + 1..pc + 1 + pushed(pc)) {
            Some(bytes @ [_, ..]) => listed.operands(hex::encode_prefixed(bytes)),
            _ => listed,
        }
    })
}

impl<Context> Inspector<Context> for GasProfiler {
    fn initialize_interp(&mut self, interpreter: &mut Interpreter, _: &mut Context) {
        let hash = interpreter.bytecode.get_or_calculate_hash();
        let contract = self.contracts.entry(hash).or_insert_with(|| {
            let input = &interpreter.input;
            let address = input.bytecode_address().copied().unwrap_or(input.target_address());
            let code = listing(interpreter.bytecode.original_byte_slice());
            let function = Function::new(address.to_string()).listing(code);
            self.profiler.define_function(function).expect("every byte is a defined opcode")
        });
        self.recorder.enter(*contract);
        if let Some(call) = self.calls.last_mut() {
            call.has_code = true;
        }
    }

    fn step(&mut self, interpreter: &mut Interpreter, _: &mut Context) {
        self.charge();
        self.remaining_before = interpreter.gas.remaining();
        self.recorder.step(interpreter.bytecode.pc() as u32, interpreter.bytecode.opcode().into());
    }

    fn step_end(&mut self, interpreter: &mut Interpreter, _: &mut Context) {
        self.uncharged = self.remaining_before - interpreter.gas.remaining();
    }

    fn call(&mut self, _: &mut Context, inputs: &mut CallInputs) -> Option<CallOutcome> {
        self.begin(inputs.gas_limit);
        None
    }

    fn call_end(&mut self, _: &mut Context, _: &CallInputs, outcome: &mut CallOutcome) {
        self.end(&outcome.result);
    }

    fn create(&mut self, _: &mut Context, inputs: &mut CreateInputs) -> Option<CreateOutcome> {
        self.begin(inputs.gas_limit());
        None
    }

    fn create_end(&mut self, _: &mut Context, _: &CreateInputs, outcome: &mut CreateOutcome) {
        self.end(&outcome.result);
    }
}
