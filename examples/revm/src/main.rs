//! Profiles a transaction in which one contract calls another in a loop:
//!
//! ```sh
//! vmscope record -- cargo run --manifest-path examples/revm/Cargo.toml
//! vmscope report --metric gas
//! ```
#![forbid(unsafe_code)]

mod inspector;

use std::error::Error;

use revm::bytecode::Bytecode;
use revm::bytecode::opcode::*;
use revm::context::TxEnv;
use revm::database::InMemoryDB;
use revm::primitives::{Address, TxKind};
use revm::state::AccountInfo;
use revm::{Context, InspectEvm, MainBuilder, MainContext};
use vmscope_sdk::{Level, Profiler};

use self::inspector::GasProfiler;

const CALLER: u8 = 0xa0;
const COUNTER: u8 = 0xb0;
const ROUNDS: u8 = 200;

#[rustfmt::skip]
const CALLER_CODE: &[u8] = &[
    PUSH1, ROUNDS,
    JUMPDEST,
    PUSH0, PUSH0, PUSH0, PUSH0, PUSH0, PUSH1, COUNTER, GAS, CALL, POP,
    PUSH1, 1, SWAP1, SUB,
    DUP1, PUSH1, 2, JUMPI,
    STOP,
];
const COUNTER_CODE: &[u8] = &[PUSH0, SLOAD, PUSH1, 1, ADD, PUSH0, SSTORE, STOP];

/// Gives the gas that the transaction used.
fn transact(profiler: &Profiler) -> Result<u64, Box<dyn Error>> {
    let mut database = InMemoryDB::default();
    for (address, code) in [(CALLER, CALLER_CODE), (COUNTER, COUNTER_CODE)] {
        let account = AccountInfo::from_bytecode(Bytecode::new_legacy(code.into()));
        database.insert_account_info(Address::with_last_byte(address), account);
    }
    let context = Context::mainnet().with_db(database);
    let mut evm = context.build_mainnet_with_inspector(GasProfiler::new(profiler)?);
    let kind = TxKind::Call(Address::with_last_byte(CALLER));
    Ok(evm.inspect_one_tx(TxEnv { kind, gas_limit: 1_000_000, ..TxEnv::default() })?.gas_used())
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("{} gas", transact(&Profiler::new("revm", "36", Level::from_env()))?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use vmscope_analysis::instructions::Instructions;
    use vmscope_recording::{Bodies, read};

    use super::*;

    /// What a transaction costs before its first instruction.
    const BASE_GAS: f64 = 21_000.0;

    #[test]
    fn the_gas_of_all_instructions_is_that_of_the_transaction() {
        let profiler = Profiler::new("revm", "36", Level::Timing);
        let used = transact(&profiler).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("revm.vmscope");
        profiler.save(&path).unwrap();
        let profile = read(std::fs::File::open(path).unwrap(), Bodies::All).unwrap();
        assert_eq!(profile.warnings, []);

        let found = Instructions::of(&profile).unwrap();
        let gas = |opcode: Option<&str>| -> f64 {
            let rows = found.opcodes.iter().filter(|row| opcode.is_none_or(|it| row.opcode == it));
            rows.flat_map(|row| &row.costs).map(|(_, gas)| gas).sum()
        };
        assert_eq!(BASE_GAS + gas(None), used as f64);
        // The first access to an account or a slot is cold, and the other 199 are warm.
        assert_eq!(gas(Some("CALL")), 2600.0 + 199.0 * 100.0);
        assert_eq!(gas(Some("SLOAD")), 2100.0 + 199.0 * 100.0);
        assert_eq!((found.loops[0].entries, found.loops[0].iterations), (1, 200));
    }
}
