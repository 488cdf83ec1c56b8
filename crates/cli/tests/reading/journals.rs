//! Journals come from another process, whose bugs may write anything into them.

use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use vmscope_advice::findings;
use vmscope_analysis::default_metric;
use vmscope_collect::{JournalId, JournalOrigin, Runtime};
use vmscope_journal::{Listener, Settings};
use vmscope_model::{Builder, Profile, Run};
use vmscope_recording::{Bodies, Writer, read};
use vmscope_report::{Report, Sort, html};
use vmscope_testkit::{LuaJit, tool, wrap};

use crate::Folder;
use crate::arbitrary::seeds;
use crate::properties::render;

type Records = Vec<(u16, Vec<u8>)>;

/// What a real agent writes. `record` puts it into the program, and `env` sends its journal here.
pub fn journal_of(program: &Command, options: &str, settings: Settings) -> Records {
    let mut listener = Listener::new().unwrap();
    let settings = Settings { endpoint: Some(listener.endpoint()), ..settings };
    let folder = Folder::new();
    let mut record = folder.command(&format!("record {options} -- env"));
    record.arg(format!("{}={}", Settings::VARIABLE, settings.encode()));
    let said = String::from_utf8(wrap(&mut record, program).output().unwrap().stderr).unwrap();
    assert!(said.contains("no supported VM ran\n"), "{said}");
    let mut reader = listener.accept().pop().expect("a journal").unwrap().reader;
    std::iter::from_fn(|| reader.next_record().map(|(kind, bytes)| (kind, bytes.to_vec())))
        .collect()
}

fn damage(records: &mut Records, rng: &mut Rng) {
    // By kind first, or the rare kinds would never be hit.
    let mut kinds: Vec<u16> = records.iter().map(|(kind, _)| *kind).collect();
    kinds.sort_unstable();
    kinds.dedup();
    for _ in 0..1 << rng.u8(..10) {
        let (kind, start) = (kinds[rng.usize(..kinds.len())], rng.usize(..records.len()));
        let mut of_kind = (start..records.len()).chain(0..start);
        let at = of_kind.find(|at| records[*at].0 == kind).unwrap_or(start);
        let (kind, bytes) = &mut records[at];
        let reach = [16, 128, usize::MAX][rng.usize(..3)].min(bytes.len());
        let place = rng.usize(..=reach);
        let width = (1 << rng.u8(..4)).min(bytes.len() - place);
        let field = &mut bytes[place..place + width];
        match rng.u8(..16) {
            0 => *kind = rng.u16(..20),
            1 => bytes.truncate(place),
            2 => records.swap(at, start),
            3 => records.insert(start, records[at].clone()),
            4..=6 => field.fill(0xff),
            7..=8 => field.fill(0),
            9..=11 => rng.fill(field),
            _ => field.iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
        }
    }
}

/// As `record` writes it and a reading verb finds it.
fn decode(runtime: &dyn Runtime, records: &Records) -> Profile {
    let (mut decoder, mut out) = (runtime.decoder().unwrap(), Builder::new(Run::default()));
    let journal = JournalId(0);
    decoder.open(journal, JournalOrigin::default());
    for (kind, bytes) in records {
        if decoder.record(journal, *kind, bytes, &mut out).is_err() {
            out.warn("malformed-records", "");
        }
    }
    decoder.close(journal, &mut out);
    let mut writer = Writer::new(Vec::new()).unwrap();
    writer.append(out.take()).unwrap();
    read(writer.into_inner().as_slice(), Bodies::All).unwrap()
}

fn is_refused(profile: &Profile) -> bool {
    let codes = ["malformed-records", "invalid-facts"];
    profile.warnings.iter().any(|warning| codes.contains(&warning.code.as_str()))
}

fn assert_damage_is_survived(runtime: &dyn Runtime, records: &Records) {
    let whole = decode(runtime, records);
    assert!(!whole.samples.is_empty() && !is_refused(&whole), "{:?}", whole.warnings);
    let dialects = &Vec::from_iter(runtime.dialect());
    let mut refusals = 0;
    for seed in seeds(12) {
        let mut records = records.clone();
        damage(&mut records, &mut Rng::with_seed(seed));
        let profile = &decode(runtime, &records);
        refusals += u32::from(is_refused(profile));
        render(profile);
        let (findings, metric) = (&findings(profile, dialects), default_metric(profile));
        let report = Report { profile, findings, dialects, metric, top: None, sort: Sort::Own };
        html::write(&mut std::io::sink(), &report).unwrap();
        for export in runtime.exports() {
            let _may_lack_traces = (export.write)(profile, &mut std::io::sink());
        }
    }
    assert!(refusals > 0);
}

pub fn lua_program() -> Command {
    let mut program = LuaJit::upstream().command();
    program.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/reading/varied.lua"));
    program
}

fn erlang_program() -> Command {
    let mut program = tool("otp28").command("erl");
    // By CPU time: a fixed amount of work can fall between two of the kernel's ticks.
    let work = "{Start, _} = statistics(runtime), fun Scan() -> \
        [erl_scan:string(lists:concat(lists:seq(1, N))) || N <- lists:seq(1, 300)], \
        element(1, statistics(runtime)) > Start + 150 orelse Scan() end()";
    program.args(["-noshell", "-eval", work, "-s", "erlang", "halt"]);
    program
}

#[test]
fn damage_to_a_journal_of_luajits_traces_and_samples_is_survived() {
    let settings =
        Settings { rate_hz: 10_000, alloc: true, count_exits: true, ..Settings::default() };
    assert_damage_is_survived(&vmscope_luajit::LuaJit, &journal_of(&lua_program(), "-q", settings));
}

#[test]
fn damage_to_a_journal_of_luajits_counts_is_survived() {
    let settings = Settings { exact: true, ..Settings::default() };
    assert_damage_is_survived(&vmscope_luajit::LuaJit, &journal_of(&lua_program(), "-q", settings));
}

#[test]
fn damage_to_a_journal_of_the_beams_samples_is_survived() {
    let records = journal_of(&erlang_program(), "-q", Settings::default());
    assert_damage_is_survived(&vmscope_beam::Beam, &records);
}

#[test]
fn damage_to_a_journal_of_the_beams_calls_is_survived() {
    let settings = Settings { exact: true, ..Settings::default() };
    let records = journal_of(&erlang_program(), "--mode exact --modules erl_scan", settings);
    assert_damage_is_survived(&vmscope_beam::Beam, &records);
}
