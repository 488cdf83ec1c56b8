//! IR opcodes, types and registers, and the literals that have names.

use vmscope_model::Name;

use crate::listing::Processor;

/// Runs of opcodes with the same two operands, in the VM's order: `r` a reference, `i` a literal.
const OPCODES: &[(&str, &str)] = &[
    ("rr", "LT GE LE GT ULT UGE ULE UGT EQ NE ABC RETF"),
    ("--", "NOP"),
    ("ii", "BASE"),
    ("i-", "PVAL"),
    ("--", "GCSTEP"),
    ("rr", "HIOP"),
    ("--", "LOOP"),
    ("r-", "USE"),
    ("rr", "PHI"),
    ("ri", "RENAME"),
    ("--", "PROF KPRI KINT KGC KPTR KKPTR KNULL KNUM KINT64 KSLOT"),
    ("r-", "BNOT BSWAP"),
    ("rr", "BAND BOR BXOR BSHL BSHR BSAR BROL BROR ADD SUB MUL DIV MOD POW NEG ABS LDEXP MIN MAX"),
    ("ri", "FPMATH"),
    ("rr", "ADDOV SUBOV MULOV AREF HREFK HREF NEWREF"),
    ("ri", "UREFO UREFC FREF TMPREF"),
    ("rr", "STRREF"),
    ("--", "LREF"),
    ("r-", "ALOAD HLOAD ULOAD"),
    ("ri", "FLOAD XLOAD"),
    ("ii", "SLOAD"),
    ("ri", "VLOAD"),
    ("rr", "ALEN ASTORE HSTORE USTORE FSTORE XSTORE SNEW XSNEW"),
    ("ii", "TNEW"),
    ("r-", "TDUP"),
    ("rr", "CNEW CNEWI"),
    ("ri", "BUFHDR"),
    ("rr", "BUFPUT BUFSTR"),
    ("r-", "TBAR"),
    ("rr", "OBAR"),
    ("--", "XBAR"),
    ("ri", "CONV"),
    ("rr", "TOBIT"),
    ("ri", "TOSTR"),
    ("r-", "STRTO"),
    ("ri", "CALLN CALLA CALLL CALLS"),
    ("rr", "CALLXS CARG"),
];

const TYPES: &str =
    "nil fal tru lud str p32 thr pro fun p64 cdt tab udt flt num i8 u8 i16 u16 int u32 i64 u64 sfp";
const FIELDS: &str = "\
    str.len func.env func.pc func.ffid thread.env thread.exdata thread.exdata2 tab.meta tab.array \
    tab.node tab.asize tab.hmask tab.nomm udata.meta udata.udtype udata.file sbuf.w sbuf.e sbuf.b \
    sbuf.l sbuf.ref sbuf.r cdata.ctypeid cdata.ptr cdata.int cdata.int64 cdata.int64_4";
const LINKS: &str =
    "none root loop tail-recursion up-recursion down-recursion interpreter return stitch";

/// What an opcode's second literal means.
enum Literals {
    Plain,
    Listed(Vec<Name>),
    Conversion,
    /// An index, above a hash.
    Upvalue,
}

pub struct Opcode {
    pub name: Name,
    pub operands: [u8; 2],
    literals: Literals,
}

pub struct Words {
    opcodes: Vec<Opcode>,
    types: Vec<Name>,
    registers: &'static [Name],
    links: Vec<Name>,
}

fn list(words: &str) -> Vec<Name> {
    words.split(' ').map(Name::new).collect()
}

/// Every combination of one-letter flags, by its bits.
fn flags(letters: &str) -> Vec<Name> {
    let set =
        |bits: usize| letters.chars().enumerate().filter(move |(bit, _)| bits >> bit & 1 == 1);
    (0..1 << letters.len())
        .map(|bits| Name::new(&set(bits).map(|(_, letter)| letter).collect::<String>()))
        .collect()
}

impl Words {
    pub fn new(known: bool, is_old: bool, is_openresty: bool, helpers: Vec<Name>) -> Self {
        let mut fields = list(FIELDS);
        fields.retain(|field| is_openresty || !field.starts_with("thread.exdata"));
        fields.retain(|field| !is_old || !field.starts_with("sbuf."));
        let literals = |name| match name {
            "FPMATH" if is_old => Literals::Listed(list(
                "floor ceil trunc sqrt exp exp2 log log2 log10 sin cos tan other",
            )),
            "FLOAD" | "FREF" => Literals::Listed(fields.clone()),
            "SLOAD" => Literals::Listed(flags("PFTCRIK")),
            "XLOAD" => Literals::Listed(flags("RVU")),
            "FPMATH" => Literals::Listed(list("floor ceil trunc sqrt log log2 other")),
            "TMPREF" => Literals::Listed(list(" IN OUT INOUT   OUT2 INOUT2")),
            "BUFHDR" => Literals::Listed(list("RESET APPEND WRITE")),
            "TOSTR" => Literals::Listed(list("INT NUM CHAR")),
            "CALLN" | "CALLA" | "CALLL" | "CALLS" => Literals::Listed(helpers.clone()),
            "CONV" => Literals::Conversion,
            "UREFO" | "UREFC" => Literals::Upvalue,
            _ => Literals::Plain,
        };
        let mut opcodes = Vec::new();
        for (operands, names) in OPCODES.iter().filter(|_| known) {
            let operands = [operands.as_bytes()[0], operands.as_bytes()[1]];
            let until_2020 = |name| match name {
                "LDEXP" if is_old => vec!["ATAN2", name],
                "TMPREF" | "ALEN" if is_old => vec![],
                _ => vec![name],
            };
            opcodes.extend(names.split(' ').flat_map(until_2020).map(|name| Opcode {
                name: name.into(),
                operands,
                literals: literals(name),
            }));
        }
        let unknown = |number| Opcode {
            name: Name::new(&format!("#{number}")),
            operands: *b"ii",
            literals: Literals::Plain,
        };
        opcodes.extend((opcodes.len()..256).map(unknown));
        let mut types = list(TYPES);
        types.resize(32, "?".into());
        Self { opcodes, types, registers: Processor::own().registers(), links: list(LINKS) }
    }

    pub fn opcode(&self, number: u8) -> &Opcode {
        &self.opcodes[usize::from(number)]
    }

    pub fn kind(&self, number: u8) -> Name {
        self.types[usize::from(number & 31)]
    }

    pub fn register(&self, number: u8) -> Option<Name> {
        self.registers.get(usize::from(number)).copied()
    }

    pub fn link(&self, number: u8) -> Name {
        self.links.get(usize::from(number)).copied().unwrap_or(self.links[0])
    }

    /// The name of an opcode's second literal, or else the number to show.
    pub fn literal(&self, opcode: &Opcode, value: u16) -> Result<Name, u16> {
        match &opcode.literals {
            Literals::Plain => Err(value),
            Literals::Upvalue => Err(value >> 8),
            Literals::Listed(names) => names.get(usize::from(value)).copied().ok_or(value),
            Literals::Conversion => {
                let (to, from) = (self.kind((value >> 5) as u8), self.kind(value as u8));
                let extension = if value & 0x800 != 0 { " sext" } else { "" };
                let check =
                    ["", " none", " index", " check"].get(usize::from(value >> 12)).unwrap_or(&"");
                Ok(Name::new(format!("{to:3}.{from:3}{extension}{check}").trim_end()))
            }
        }
    }
}
