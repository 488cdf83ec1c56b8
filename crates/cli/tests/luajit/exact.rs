//! `--mode exact`, against counts that programs and `debug.sethook` make themselves.

use std::collections::BTreeMap;

use serde_json::Value;
use vmscope_testkit::LuaJit;

use crate::support::*;

const EXACT: &[&str] = &["--mode", "exact"];

fn rows<'a>(report: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> {
    report[list].as_array().unwrap().iter()
}

fn number(row: &Value, key: &str) -> u64 {
    row[key].as_u64().unwrap_or_else(|| panic!("no {key} in {row}"))
}

#[test]
fn a_small_program_has_its_known_counts() {
    on_every_build(EXACT, "programs/counted.lua", |run| {
        let report = run.json();
        assert!(run.warns("jit-off") && !run.warns("counts-incomplete") && run.traces().is_empty());
        let at = |line: u64, opcode: &str| {
            let row = rows(&report, "instructions")
                .find(|row| row["line"] == line && row["opcode"] == opcode);
            row.unwrap_or_else(|| panic!("no {opcode} on line {line}"))
        };
        let branch = |line, opcode| {
            (number(at(line, opcode), "taken"), number(at(line, opcode), "not_taken"))
        };
        assert_eq!((number(at(2, "MODVN"), "count"), branch(2, "ISNEN")), (2500, (1666, 834)));
        assert_eq!(branch(16, "ISGE"), (7, 3));
        assert_eq!(number(at(10, "TGETV"), "reads"), 12);
        let loops: BTreeMap<_, _> = rows(&report, "loops")
            .map(|row| (number(row, "line"), (number(row, "entries"), number(row, "iterations"))))
            .collect();
        assert_eq!(
            loops,
            [(7, (1, 2500)), (9, (1, 3)), (10, (3, 12)), (12, (1, 5)), (16, (1, 10)), (18, (1, 7))]
                .into()
        );
        assert_eq!(
            rows(&report, "functions").find(|row| row["name"] == "classify").unwrap()["calls"],
            2500
        );
    });
}

#[test]
fn the_calls_of_a_built_in_are_not_said_to_be_zero() {
    let chunk = "for _ = 1, 300 do local _ = ('x'):rep(1e5):upper() end";
    let run = record(EXACT, vmscope_testkit::LuaJit::upstream().command().args(["-e", chunk]));
    let report = run.json();
    let calls =
        |name: &str| &rows(&report, "functions").find(|row| row["name"] == name).unwrap()["calls"];
    assert_eq!((calls("main chunk").as_u64(), calls("string.upper").is_null()), (Some(1), true));
}

#[test]
fn dispatched_instructions_equal_a_hooks_count_on_a_real_library() {
    on_every_build(EXACT, "programs/hook_count.lua", |run| {
        let hooked: BTreeMap<u64, u64> = run
            .figures()
            .iter()
            .map(|(line, count)| (line.parse().unwrap(), *count as u64))
            .collect();
        let report = run.json();
        let library: Vec<_> = rows(&report, "instructions")
            .filter(|row| row["file"].as_str().is_some_and(|file| file.ends_with("dkjson.lua")))
            .collect();
        // A hook sees no function header, nor what the VM executes with the instruction before it.
        let mut counted = BTreeMap::<u64, u64>::new();
        for row in library.iter().filter(|row| row["pc"] != 0) {
            *counted.entry(number(row, "line")).or_default() += number(row, "count");
        }
        for row in &library {
            let opcode = row["opcode"].as_str().unwrap();
            let is_test = opcode.starts_with("IS") && opcode != "ISNEXT";
            let merged = if is_test {
                number(row, "taken")
            } else {
                number(row, "count") * u64::from(opcode == "ITERN")
            };
            let next = library.iter().find(|next| {
                next["function"] == row["function"] && next["pc"] == number(row, "pc") + 1
            });
            if let Some(next) = next {
                *counted.get_mut(&number(next, "line")).unwrap() -= merged;
            }
        }
        counted.retain(|_, count| *count > 0);
        assert!(hooked.values().sum::<u64>() > 50_000);
        assert_eq!(counted, hooked);
    });
}

#[test]
fn seeded_random_programs_have_the_loops_and_branches_that_they_count_themselves() {
    for (luajit, seed) in LuaJit::all().iter().zip(["1", "2", "3", "4"]) {
        let run =
            record(EXACT, luajit.command().arg(file("programs/random_programs.lua")).arg(seed));
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        let report = run.json();
        assert!(run.stdout.lines().count() > 100);
        for claim in run.stdout.lines() {
            let [kind, chunk, line, reached, entered] = claim.split('\t').collect::<Vec<_>>()[..]
            else {
                panic!("{claim}")
            };
            let here =
                |row: &&Value| row["file"] == chunk && row["line"] == line.parse::<u64>().unwrap();
            let found = match kind {
                "loop" => rows(&report, "loops")
                    .find(here)
                    .map(|row| (number(row, "entries"), number(row, "iterations"))),
                _ => (rows(&report, "instructions").filter(here).find(|row| row["taken"].is_u64()))
                    .map(|row| (number(row, "count"), number(row, "not_taken"))),
            };
            let expected = (reached.parse().unwrap(), entered.parse().unwrap());
            assert!(
                found == Some(expected) || (found.is_none() && expected.1 == 0),
                "{claim}: {found:?} with seed {seed}"
            );
        }
    }
}

#[test]
fn counting_changes_no_output() {
    let mut command = LuaJit::openresty().command();
    command.arg(file("programs/turmoil.lua"));
    let run = record(EXACT, &command);
    assert_eq!(run.stdout, vmscope_testkit::stdout(&mut command));
    assert!(
        rows(&run.json(), "instructions")
            .any(|row| row["total_ns"].as_f64().is_some_and(|time| time > 0.0))
    );
}
