use vmscope_luajit_vm::describe::hash;
use vmscope_luajit_vm::protocol::{FunctionWord, Start, Step};
use vmscope_luajit_vm::raw::Bytecode;

/// Far more than a real trace has. Only the next start empties the list, and that may be missed.
const MOST_STEP_WORDS: usize = 1 << 20;
/// A step with its heading.
const WORDS_PER_STEP: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct LuaFrame {
    pub base: usize,
    /// The address of its function's bytecode.
    pub code: usize,
    pub function: FunctionWord,
}

/// The trace that is being recorded.
#[derive(Default)]
pub struct Attempt {
    pub start: Start,
    /// What stood at the start, to see whether an abort has blacklisted it.
    pub first_instruction: Option<Bytecode>,
    pub steps: Vec<[u8; 8]>,
    /// Every step since the start has been seen, and the attempt is not over.
    pub takes_steps: bool,
    /// That of the latest step. All zeros if that was not in Lua.
    pub frame: LuaFrame,
    /// The step after the latest heading.
    heading: Step,
    /// Some of the functions in `steps`, which the decoder therefore knows.
    described: [FunctionWord; 16],
}

impl Attempt {
    pub fn begin(&mut self, start: Start, first_instruction: Option<Bytecode>, takes_steps: bool) {
        let mut steps = std::mem::take(&mut self.steps);
        steps.clear();
        *self = Self { start, first_instruction, steps, takes_steps, ..Self::default() };
    }

    /// Some of a trace's steps would give its instructions the wrong lines.
    pub fn drop_steps(&mut self) {
        self.steps.clear();
        self.takes_steps = false;
    }

    /// Its function may be gone by the time that we are next called.
    pub fn forget(&mut self) {
        self.begin(Start::default(), None, false);
    }

    #[inline(always)]
    fn slot(&mut self, function: FunctionWord) -> &mut FunctionWord {
        &mut self.described[(hash(0, &[function.0]) >> 60) as usize]
    }

    /// `None` for a step that needs a heading, or more room.
    #[inline(always)]
    pub fn add_under_heading(&mut self, step: Step) -> Option<()> {
        let fits = self.steps.len() < self.steps.capacity();
        (fits && step.shares_heading_with(self.heading)).then(|| self.steps.push(step.to_bytes()))
    }

    /// `None` for a step that needs [`Attempt::add_step`].
    #[inline(always)]
    pub fn add_usual_step(&mut self, step: Step) -> Option<()> {
        (self.steps.capacity() - self.steps.len() >= WORDS_PER_STEP).then_some(())?;
        if !step.shares_heading_with(self.heading) {
            (*self.slot(step.function) == step.function).then_some(())?;
            let [place, function] = step.heading();
            self.steps.push(place);
            self.steps.push(function);
            self.heading = step;
        }
        self.steps.push(step.to_bytes());
        Some(())
    }

    /// The decoder knows its function.
    pub fn add_step(&mut self, step: Step) {
        if self.steps.len() >= MOST_STEP_WORDS || self.steps.try_reserve(WORDS_PER_STEP).is_err() {
            return self.drop_steps();
        }
        *self.slot(step.function) = step.function;
        self.add_usual_step(step);
    }
}

#[test]
fn an_attempt_that_never_ends_loses_its_steps() {
    let mut attempt = Attempt { takes_steps: true, ..Attempt::default() };
    (0..MOST_STEP_WORDS).for_each(|_| attempt.add_step(Step::default()));
    assert!(attempt.takes_steps && attempt.steps.len() == MOST_STEP_WORDS);
    attempt.add_step(Step::default());
    assert!(!attempt.takes_steps && attempt.steps.is_empty());
}
