//! The listings equal those of LuaJIT's own `-jdump`, taken in the same process.

use std::fmt::Write;
use std::fs;

use vmscope_testkit::LuaJit;

use crate::support::*;

/// What is compared of one trace. Bytes that are no UTF-8 are escapes in ours.
#[derive(Debug, Default, PartialEq)]
struct Listing {
    start: String,
    bytecode: Vec<String>,
    ir: Vec<String>,
    /// Each instruction's address, and the exit or helper that it leads to.
    machine: Vec<(String, Option<String>)>,
    stop: String,
}

fn listings(dump: &[u8]) -> Vec<Listing> {
    let mut text = String::new();
    for piece in dump.utf8_chunks() {
        text += piece.valid();
        piece.invalid().iter().for_each(|byte| write!(text, "\\{byte:03}").unwrap());
    }
    let (mut all, mut current, mut section) = (Vec::new(), Listing::default(), "");
    for line in text.lines() {
        let packed = line.replace(' ', "");
        if let Some(header) = line.strip_prefix("---- TRACE ") {
            section = header.split(' ').nth(1).unwrap_or_default();
            match section {
                "start" => current = Listing { start: packed, ..Listing::default() },
                "stop" => all.push(Listing { stop: packed, ..std::mem::take(&mut current) }),
                _ => {}
            }
        } else if section == "start" {
            // OpenResty adds each row's source line.
            current.bytecode.push(packed.split([';', '(']).next().unwrap().into());
        } else if section == "IR" {
            current.ir.push(packed);
        } else if section == "mcode" {
            let is_listed = |name: &&str| {
                name.starts_with("lj_") || name.parse::<u16>().is_ok() || *name == "LOOP"
            };
            let target = line.split_once("\t->").map(|(_, name)| name).filter(is_listed);
            // LuaJIT's own listing does not follow aarch64's calls through a register.
            let target = target.filter(|_| !line.contains(" blr "));
            current.machine.push((line.split(' ').next().unwrap().into(), target.map(Into::into)));
        }
    }
    all
}

fn compare(script: &str, fewest_traces: usize) {
    for luajit in LuaJit::all() {
        let run = record(&[], luajit.command().arg("-jdump=tbirsmT,dump.txt").arg(file(script)));
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        let expected = listings(&fs::read(run.folder.path().join("dump.txt")).unwrap());
        let ours = listings(run.read("export -f jdump").as_bytes());
        // Loading the dumper may itself have been compiled.
        let ours = &ours[ours.len() - expected.len()..];
        assert!(expected.len() >= fewest_traces, "{} traces on {}", expected.len(), luajit.name);
        for (ours, expected) in ours.iter().zip(&expected) {
            let place = format!("{} on {}", expected.start, luajit.name);
            let rows = [(&ours.ir, &expected.ir), (&ours.bytecode, &expected.bytecode)];
            for (ours, expected) in
                rows.iter().flat_map(|(ours, expected)| ours.iter().zip(*expected))
            {
                assert_eq!(ours, expected, "{place}");
            }
            ours.machine
                .iter()
                .zip(&expected.machine)
                .for_each(|(ours, expected)| assert_eq!(ours, expected, "{place}"));
            assert_eq!(ours, expected, "{place}");
        }
    }
}

#[test]
fn every_kind_of_constant() {
    compare("events/constants.lua", 5);
}

#[test]
fn real_libraries() {
    compare("programs/libraries.lua", 100);
}
