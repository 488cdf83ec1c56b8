//! The encoding of aarch64's branches. Listings need it on any processor.

pub const RET: u32 = 0xd65f_03c0;
/// `str lr, [sp]`
pub const STR_LR: u32 = 0xf900_03fe;

/// An instruction that has the distance to its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branch {
    Jump,
    Call,
    /// `b.cond`, `cbz` and `cbnz`
    Conditional,
    /// `tbz` and `tbnz`
    OnBit,
}

impl Branch {
    pub fn of(word: u32) -> Option<Self> {
        match word >> 24 {
            0x14..=0x17 => Some(Self::Jump),
            0x94..=0x97 => Some(Self::Call),
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Some(Self::Conditional),
            0x36 | 0x37 | 0xb6 | 0xb7 => Some(Self::OnBit),
            _ => None,
        }
    }

    /// The distance's lowest bit, and its width.
    fn field(self) -> (u32, u32) {
        match self {
            Self::Jump | Self::Call => (0, 26),
            Self::Conditional => (5, 19),
            Self::OnBit => (5, 14),
        }
    }

    pub fn target(self, word: u32, place: u64) -> u64 {
        let (lowest, bits) = self.field();
        let words = (word << (32 - lowest - bits)) as i32 >> (32 - bits);
        place.wrapping_add_signed(4 * i64::from(words))
    }

    /// The same branch to another target, if it reaches that far.
    pub fn with_target(self, word: u32, place: u64, target: u64) -> Option<u32> {
        let (lowest, bits) = self.field();
        let mask = ((1 << bits) - 1) << lowest;
        let new = word & !mask | ((target.wrapping_sub(place) >> 2) as u32) << lowest & mask;
        (self.target(new, place) == target).then_some(new)
    }
}

/// The register of a `blr`.
pub fn called_register(word: u32) -> Option<usize> {
    (word & 0xffff_fc1f == 0xd63f_0000).then_some(word as usize >> 5 & 31)
}

pub fn is_call(word: u32) -> bool {
    Branch::of(word) == Some(Branch::Call) || called_register(word).is_some()
}

pub fn is_indirect_jump(word: u32) -> bool {
    word & 0xffff_fc1f == 0xd61f_0000
}

#[test]
fn a_branch_gets_another_target_only_within_its_reach() {
    /// `tbnz w3, #31, -8`
    const TEST: u32 = 0x37ff_ffc3;
    let branch = Branch::of(TEST).unwrap();
    assert_eq!(branch.target(TEST, 0x10_000), 0xfff8);
    assert_eq!(branch.with_target(TEST, 0x10_000, 0x10_010), Some(0x37f8_0083));
    assert_eq!(branch.with_target(TEST, 0x10_000, 0x18_000), None);
}
