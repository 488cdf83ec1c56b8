//! Bytecode opcodes and the kinds of their operands.

use vmscope_model::Name;

/// Runs of opcodes with the same operands, in the VM's order. The letters stand for A, B and C or D:
/// `-` none, `w` a slot that is written, `r` any other slot, `u` an upvalue, `i` a literal, `s` a
/// signed one, `n` a number, `t` a string, `f` a function, `k` another constant, `j` a jump.
const COMMON: &[(&str, &str)] = &[
    ("r-r", "ISLT ISGE ISLE ISGT ISEQV ISNEV"),
    ("r-t", "ISEQS ISNES"),
    ("r-n", "ISEQN ISNEN"),
    ("r-i", "ISEQP ISNEP"),
    ("w-r", "ISTC ISFC"),
    ("--r", "IST ISF"),
    ("r-i", "ISTYPE ISNUM"),
    ("w-r", "MOV NOT UNM LEN"),
    ("wrn", "ADDVN SUBVN MULVN DIVVN MODVN ADDNV SUBNV MULNV DIVNV MODNV"),
    ("wrr", "ADDVV SUBVV MULVV DIVVV MODVV POW CAT"),
    ("w-t", "KSTR"),
    ("w-k", "KCDATA"),
    ("w-s", "KSHORT"),
    ("w-n", "KNUM"),
    ("w-i", "KPRI"),
    ("w-r", "KNIL"),
    ("w-u", "UGET"),
    ("u-r", "USETV"),
    ("u-t", "USETS"),
    ("u-n", "USETN"),
    ("u-i", "USETP"),
    ("r-j", "UCLO"),
    ("w-f", "FNEW"),
    ("w-i", "TNEW"),
    ("w-k", "TDUP"),
    ("w-t", "GGET"),
    ("r-t", "GSET"),
    ("wrr", "TGETV"),
    ("wrt", "TGETS"),
    ("wri", "TGETB"),
    ("wrr", "TGETR"),
    ("rrr", "TSETV"),
    ("rrt", "TSETS"),
    ("rri", "TSETB"),
    ("r-n", "TSETM"),
    ("rrr", "TSETR"),
    ("wii", "CALLM CALL"),
    ("r-i", "CALLMT CALLT"),
    ("wii", "ITERC ITERN VARG"),
    ("r-j", "ISNEXT"),
    ("r-i", "RETM RET RET0 RET1"),
    ("r-j", "FORI JFORI FORL IFORL"),
    ("r-i", "JFORL"),
    ("r-j", "ITERL IITERL"),
    ("r-i", "JITERL"),
    ("r-j", "LOOP ILOOP"),
    ("r-i", "JLOOP"),
    ("r-j", "JMP"),
];
/// Only in builds that have bit operators.
const BIT_OPERATORS: &[(&str, &str)] = &[("w-r", "BNOT"), ("wrr", "BAND BOR BXOR BSHL BSHR BSAR")];
const HEADERS: &[(&str, &str)] = &[
    ("r--", "FUNCF IFUNCF"),
    ("r-i", "JFUNCF"),
    ("r--", "FUNCV IFUNCV"),
    ("r-i", "JFUNCV"),
    ("r--", "FUNCC FUNCCW"),
];

#[derive(Clone, Copy)]
pub struct Opcode {
    pub name: Name,
    pub operands: [u8; 3],
}

fn spread(runs: &[(&str, &str)]) -> Vec<Opcode> {
    let run = |(operands, names): &(&str, &str)| {
        let operands = std::array::from_fn(|index| operands.as_bytes()[index]);
        names.split(' ').map(|name| Opcode { name: name.into(), operands }).collect::<Vec<_>>()
    };
    runs.iter().flat_map(run).collect()
}

/// The operands of an opcode of any build.
pub fn operands_of(name: Name) -> Option<[u8; 3]> {
    static ALL: std::sync::LazyLock<rustc_hash::FxHashMap<Name, [u8; 3]>> =
        std::sync::LazyLock::new(|| {
            let opcodes = [COMMON, BIT_OPERATORS, HEADERS].into_iter().flat_map(spread);
            opcodes.map(|opcode| (opcode.name, opcode.operands)).collect()
        });
    ALL.get(&name).copied()
}

/// One build's opcodes, by number.
#[derive(Clone)]
pub struct Opcodes {
    all: Vec<Opcode>,
    pub funcf: u8,
    known: bool,
}

impl Opcodes {
    pub fn new(funcf: u8) -> Self {
        let (mut all, bit_operators) = (spread(COMMON), spread(BIT_OPERATORS));
        if usize::from(funcf) == all.len() + bit_operators.len() {
            all.extend(bit_operators);
        }
        let known = usize::from(funcf) == all.len();
        let fill = |all: &mut Vec<Opcode>, end: usize| {
            let unknown =
                |number| Opcode { name: Name::new(&format!("#{number}")), operands: *b"rrr" };
            all.extend((all.len()..end).map(unknown));
        };
        fill(&mut all, funcf.into());
        all.extend(spread(HEADERS));
        fill(&mut all, 256);
        Self { all, funcf, known }
    }

    pub fn is_known(&self) -> bool {
        self.known
    }

    pub fn get(&self, number: u8) -> Opcode {
        self.all[usize::from(number)]
    }
}

/// A comparison or test, whose `JMP` is never dispatched.
pub fn is_test(opcode: Name) -> bool {
    opcode.starts_with("IS") && !["ISNEXT", "ISTYPE", "ISNUM"].contains(&opcode.as_str())
}

/// For an opcode that has the same number in every build.
pub fn opcode_number(name: &str) -> Option<usize> {
    COMMON.iter().flat_map(|(_, names)| names.split(' ')).position(|known| known == name)
}
