//! Seeded random programs, compiled in several styles, against counts kept while they run.

use std::collections::BTreeMap;

use super::*;
use crate::Instruction;

struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % bound
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Op {
    Work,
    Jump(usize),
    /// Jumps to the label so many times in 100.
    Branch(usize, u64),
    Return,
}

/// Takes no room in the code: the interpreter counts it as it passes.
#[derive(Clone, Copy)]
enum Item {
    Op(Op),
    Label(usize),
    Entry(usize),
    Iteration(usize),
}

#[derive(Clone, Copy)]
enum Style {
    While,
    WhileAnd,
    WhileOr,
    DoWhile,
    /// LuaJIT's `FORI` and `FORL`.
    Guarded,
    /// LuaJIT's `JMP`, `ITERC` and `ITERL`.
    Rotated,
}

struct Compiler {
    random: Random,
    /// Whether a body may open with a loop, which only declared loops are sure to tell apart.
    declares: bool,
    items: Vec<Item>,
    labels: usize,
    /// The labels of each loop's start, body and exit.
    loops: Vec<(Style, [usize; 3])>,
}

impl Compiler {
    fn label(&mut self) -> usize {
        self.labels += 1;
        self.labels - 1
    }

    fn ops<const N: usize>(&mut self, ops: [Op; N]) {
        self.items.extend(ops.map(Item::Op));
    }

    fn block(&mut self, depth: u32, targets: Option<[usize; 2]>) {
        if !self.declares {
            self.ops([Op::Work]);
        }
        for _ in 0..=self.random.below(3) {
            match self.random.below(6) {
                0..=2 if depth < 3 => self.repetition(depth),
                3 | 4 => {
                    let skip = self.label();
                    let leap = match (targets, self.random.below(5)) {
                        (Some([next, _]), 0 | 1) => Op::Jump(next),
                        (Some([_, exit]), 2 | 3) => Op::Jump(exit),
                        _ => Op::Return,
                    };
                    self.ops([Op::Work, Op::Branch(skip, 85), leap]);
                    self.items.push(Item::Label(skip));
                }
                _ => self.ops([Op::Work]),
            }
        }
        self.ops([Op::Work]);
    }

    fn repetition(&mut self, depth: u32) {
        use Style::*;
        let style = [While, WhileAnd, WhileOr, DoWhile, Guarded, Rotated];
        let style = style[self.random.below(6) as usize];
        let [start, body, next, exit] = [(); 4].map(|()| self.label());
        let id = self.loops.len();
        self.loops.push((style, [start, body, exit]));
        self.items.extend([Item::Entry(id), Item::Label(start)]);
        match style {
            While | Guarded => self.ops([Op::Work, Op::Branch(exit, 25)]),
            WhileAnd => self.ops([Op::Branch(exit, 10), Op::Work, Op::Branch(exit, 15)]),
            WhileOr => self.ops([Op::Branch(body, 40), Op::Work, Op::Branch(exit, 40)]),
            DoWhile => {}
            Rotated => self.ops([Op::Jump(next)]),
        }
        self.items.extend([Item::Label(body), Item::Iteration(id)]);
        if let While | WhileAnd | WhileOr = style {
            self.block(depth + 1, Some([start, exit]));
            self.ops([Op::Jump(start)]);
        } else {
            self.block(depth + 1, Some([next, exit]));
            self.items.push(Item::Label(next));
            self.ops([Op::Work, Op::Branch(body, 70)]);
        }
        self.items.push(Item::Label(exit));
    }
}

/// The loops that were found and those that ran, as their last pc, entries and iterations.
fn found_and_expected(seed: u64, declares: bool) -> [Vec<(u32, u64, u64)>; 2] {
    let (items, loops) = Default::default();
    let mut compiler = Compiler { random: Random(seed), declares, items, labels: 0, loops };
    compiler.block(0, None);
    compiler.ops([Op::Return]);
    let Compiler { mut random, items, labels, loops, .. } = compiler;

    // Each item's pc, and each label's item. Instructions are of different lengths.
    let (mut pcs, mut places, mut pc) = (Vec::new(), vec![0; labels], 0);
    for (at, item) in items.iter().enumerate() {
        pcs.push(pc);
        match item {
            Item::Op(_) => pc += 1 + random.below(3) as u32,
            Item::Label(label) => places[*label] = at,
            _ => {}
        }
    }
    let mut function = Function::default();
    for (item, pc) in items.iter().zip(pcs.iter().copied()) {
        let (opcode, target) = match item {
            Item::Op(Op::Jump(label)) => ("jump", Some(pcs[places[*label]])),
            Item::Op(Op::Branch(label, _)) => ("branch", Some(pcs[places[*label]])),
            Item::Op(_) => ("other", None),
            _ => continue,
        };
        let (opcode, (operands, comment)) = (opcode.into(), Default::default());
        function.code.push(Instruction { pc, opcode, operands, comment, line: None, target });
    }

    let (mut executed, mut jumps) = (BTreeMap::new(), BTreeMap::new());
    let mut counts = vec![(0, 0); loops.len()];
    for _ in 0..300 {
        let mut at = 0;
        loop {
            let (item, pc) = (items[at], pcs[at]);
            at += 1;
            match item {
                Item::Entry(id) => counts[id].0 += 1,
                Item::Iteration(id) => counts[id].1 += 1,
                Item::Label(_) => {}
                Item::Op(op) => {
                    executed.entry(pc).or_insert((0, matches!(op, Op::Branch(..)))).0 += 1;
                    at = match op {
                        Op::Return => break,
                        Op::Jump(label) => places[label],
                        Op::Branch(label, chance) if random.below(100) < chance => places[label],
                        _ => continue,
                    };
                    *jumps.entry((pc, pcs[at])).or_insert(0) += 1;
                }
            }
        }
    }

    let (mut shapes, mut expected) = (Vec::new(), Vec::new());
    for ((style, labels), (entries, iterations)) in loops.into_iter().zip(counts) {
        let [start, body, exit] = labels.map(|label| pcs[places[label]]);
        let end = function.code.iter().map(|listed| listed.pc).rfind(|pc| *pc < exit).unwrap();
        shapes.push(LoopShape { start, end, body });
        // Jumps do not show that a guard belongs to the loop behind it.
        let guard = function.code.iter().map(|listed| listed.pc).rfind(|pc| *pc < body);
        let skipped = match (style, declares) {
            (Style::Guarded, false) => jumps.get(&(guard.unwrap(), exit)).copied().unwrap_or(0),
            _ => 0,
        };
        expected.extend((entries > 0).then_some((end, entries - skipped, iterations)));
    }
    let executed = executed.into_iter().map(|(pc, (count, branches))| (pc, count, branches));
    let jumps = jumps.into_iter().map(|((from, to), count)| (from, to, count));
    let found = Flow::new(&function, executed, jumps).loops(if declares { &shapes } else { &[] });
    for inner in &found {
        let around = |outer: &&Loop| {
            let (outer, inner) = (outer.shape, inner.shape);
            outer != inner && outer.start <= inner.start && inner.end <= outer.end
        };
        let nearest = found.iter().filter(around).min_by_key(|outer| outer.shape.end);
        assert_eq!(inner.parent.map(|parent| &found[parent]), nearest, "seed {seed}");
    }
    let row = |found: &Loop| (found.shape.end, found.entries, found.iterations);
    [found.iter().map(row).collect(), expected]
}

#[test]
fn loops_equal_the_counts_kept_while_running() {
    for declares in [false, true] {
        let mut compared = 0;
        for seed in 0..200 {
            let [found, expected] = found_and_expected(seed, declares);
            assert_eq!(found, expected, "seed {seed}, declared: {declares}");
            compared += expected.len();
        }
        assert!(compared > 300, "only {compared} loops");
    }
}

/// Entries and iterations of the loops in one run through these pcs, without a listing.
fn loops_of(trace: &[u32], branches: &[u32], declared: &[LoopShape]) -> Vec<(u64, u64)> {
    let mut counts = BTreeMap::new();
    trace.iter().for_each(|pc| *counts.entry(*pc).or_insert(0) += 1);
    let executed = counts.into_iter().map(|(pc, count)| (pc, count, branches.contains(&pc)));
    let mut jumps = BTreeMap::new();
    for pair in trace.windows(2).filter(|pair| pair[1] != pair[0] + 1) {
        *jumps.entry((pair[0], pair[1])).or_insert(0) += 1;
    }
    let jumps = jumps.into_iter().map(|((from, to), count)| (from, to, count));
    let loops = Flow::new(&Function::default(), executed, jumps).loops(declared);
    loops.iter().map(|found| (found.entries, found.iterations)).collect()
}

#[test]
fn a_jump_back_to_shared_code_is_no_loop() {
    assert_eq!(loops_of(&[0, 5, 6, 1, 2, 7], &[], &[]), []);
}

#[test]
fn a_step_placed_before_the_body_makes_one_loop() {
    let round = [0, 1, 2, 5, 6, 3, 4];
    assert_eq!(loops_of(&[&round.repeat(3)[..], &[0, 1, 7]].concat(), &[1], &[]), [(1, 3)]);
}

#[test]
fn a_test_just_before_the_jump_back_is_at_the_bottom() {
    assert_eq!(loops_of(&[0, 1, 2, 0, 1, 2, 0, 1, 3], &[1], &[]), [(1, 3)]);
}

#[test]
fn a_while_loop_that_opens_a_bottom_tested_loop_is_a_loop_of_its_own() {
    let round = [0, 1, 2, 0, 1, 2, 0, 3];
    assert_eq!(loops_of(&[&round.repeat(3)[..], &[4]].concat(), &[0, 3], &[]), [(1, 3), (3, 6)]);
}

#[test]
fn an_undeclared_loop_is_found_around_a_declared_one() {
    let round = [0, 1, 3, 2, 3, 2, 3, 4];
    let declared = [LoopShape { start: 1, end: 3, body: 2 }];
    let trace = [&round.repeat(2)[..], &[5]].concat();
    assert_eq!(loops_of(&trace, &[3, 4], &declared), [(1, 2), (2, 4)]);
}

#[test]
fn of_loops_without_end_around_one_instruction_the_outer_ones_are_kept() {
    let function = Function::default();
    let flow = Flow::new(&function, (0..5000).map(|pc| (pc, 1, false)), []);
    let nested: Vec<_> = (0..5000).map(|end| LoopShape { start: 0, end, body: 0 }).collect();
    let ends: Vec<_> = flow.loops(&nested).iter().map(|found| found.shape.end).collect();
    assert_eq!(ends, Vec::from_iter((5000 - 256..5000).rev()));

    let in_a_row: Vec<_> = (0..5000).map(|pc| LoopShape { start: pc, end: pc, body: pc }).collect();
    assert_eq!(flow.loops(&in_a_row).len(), 5000);
}
