//! `primes.toy`, compiled by hand.

use crate::Op::{self, *};
use crate::Routine;

pub const FILE: &str = "primes.toy";
pub const SOURCE: &str = include_str!("primes.toy");

#[rustfmt::skip]
pub fn routines() -> [Routine; 2] {
    [
        routine("count_primes", &[
            (2, &[(Push, 2), (Store, 1)]),
            (3, &[(Load, 1), (Load, 0), (Less, 0), (JumpIfZero, 16)]),
            (4, &[(Load, 2), (Load, 1), (Call, 1), (Add, 0), (Store, 2)]),
            (5, &[(Load, 1), (Push, 1), (Add, 0), (Store, 1), (Jump, 2)]),
            (6, &[(Load, 2), (Return, 0)]),
        ]),
        routine("is_prime", &[
            (9, &[(Push, 2), (Store, 1)]),
            (10, &[(Load, 1), (Load, 1), (Multiply, 0), (Load, 0), (Push, 1), (Add, 0), (Less, 0), (JumpIfZero, 23)]),
            (11, &[(Load, 0), (Load, 1), (Remainder, 0), (Push, 1), (Less, 0), (JumpIfZero, 18)]),
            (12, &[(Push, 0), (Return, 0)]),
            (13, &[(Load, 1), (Push, 1), (Add, 0), (Store, 1), (Jump, 2)]),
            (14, &[(Push, 1), (Return, 0)]),
        ]),
    ]
}

fn routine(name: &'static str, lines: &[(u32, &[(Op, u32)])]) -> Routine {
    let rows = lines.iter().flat_map(|(line, code)| code.iter().map(|code| (*code, *line)));
    let (code, lines) = rows.unzip();
    Routine { name, code, lines }
}
