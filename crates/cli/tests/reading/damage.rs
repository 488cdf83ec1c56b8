//! Files that are cut, damaged, foreign or made to do harm.

use std::fs;

use fastrand::Rng;
use vmscope_model::*;
use vmscope_recording::{Bodies, Damage, HEADER_BYTES, ReadError, Writer, read};

use crate::arbitrary::{self, seeds};
use crate::example::{Sketch, application};
use crate::properties::{bytes_of, render};
use crate::{Folder, assert_has, column};

/// A recording of three chunks with one sample each, and where each ends.
fn three_chunks() -> (Vec<u8>, Vec<usize>) {
    let mut run = Sketch::new(1);
    let function = run.function("f", "a.lua", 1, "");
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    for second in 0..3 {
        run.at_ms = 1000 * second;
        run.spend(1, State::Compiled, &[function]);
        writer
            .append(run.out.take().into_iter().chain((second == 2).then_some(Fact::End)).collect())
            .unwrap();
    }
    let next =
        |at: &usize| Some(at + 12 + u32::from_le_bytes(*bytes[*at..].first_chunk()?) as usize);
    let ends = std::iter::successors(Some(HEADER_BYTES), next).skip(1).collect();
    (bytes, ends)
}

/// A file of one chunk with a valid checksum, framed as docs/recording-format.md says.
fn framed(stored: &[u8], claimed_bytes: usize) -> Vec<u8> {
    let lengths =
        [stored.len(), claimed_bytes].map(|length| (length as u32).to_le_bytes()).concat();
    let checksum = crc32fast::hash(&[&lengths, stored].concat()).to_le_bytes();
    [b"\x89vmscope\r\n\x1a\n\x01\0\0\0".as_slice(), &lengths, &checksum, stored].concat()
}

fn compressed(chunk: &[u8]) -> Vec<u8> {
    framed(&zstd::bulk::compress(chunk, 1).unwrap(), chunk.len())
}

/// Within the limit on expansion, however well it compresses.
fn padded(chunk: &[u8]) -> Vec<u8> {
    let (mut stored, padding) = (zstd::bulk::compress(chunk, 1).unwrap(), chunk.len() / 128);
    stored.extend([0x184d_2a50, padding as u32].map(u32::to_le_bytes).concat());
    stored.resize(stored.len() + padding, 0);
    framed(&stored, chunk.len())
}

/// With its length in four bytes, which protobuf allows.
fn field(tag: u8, content: &[u8]) -> Vec<u8> {
    let [a, b, c, last] = [0, 7, 14, 21].map(|shift| (content.len() >> shift) as u8 & 0x7f);
    [&[tag << 3 | 2, a | 0x80, b | 0x80, c | 0x80, last], content].concat()
}

fn only_chunk(profile: Profile) -> Vec<u8> {
    zstd::decode_all(&bytes_of(profile)[HEADER_BYTES + 12..]).unwrap()
}

fn damage(bytes: &[u8]) -> Damage {
    match read(bytes, Bodies::All) {
        Err(ReadError::Damaged(damage)) => damage,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_cut_or_changed_file_opens_up_to_its_last_whole_chunk() {
    let (bytes, ends) = three_chunks();
    assert_eq!((ends.len(), ends[2]), (3, bytes.len()));
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 0x10;
        let whole_chunks = ends.iter().filter(|end| **end <= at).count();
        for file in [&bytes[..at], &changed] {
            let outcome = read(file, Bodies::All).ok();
            let outcome = outcome.map(|it| (it.samples.len(), it.complete, it.warnings.len()));
            assert_eq!(
                outcome,
                (whole_chunks > 0).then_some((whole_chunks, false, 1)),
                "byte {at}"
            );
        }
    }
}

#[test]
fn no_change_behind_a_valid_checksum_makes_a_reader_panic() {
    let mut opened = 0;
    for seed in seeds(30) {
        let (chunk, mut rng) = (only_chunk(arbitrary::profile(seed)), Rng::with_seed(seed));
        for _ in 0..20 {
            let mut changed = chunk.clone();
            for _ in 0..rng.u8(1..4) {
                let byte = &mut changed[rng.usize(..chunk.len())];
                *byte = [rng.u8(..), rng.u8(..8), byte.wrapping_add(1)][rng.usize(..3)];
            }
            if let Ok(profile) = read(compressed(&changed).as_slice(), Bodies::All) {
                opened += 1;
                render(&Profile::merge(vec![profile]));
            }
        }
    }
    assert!(opened > 30, "{opened}");
}

#[test]
fn fields_of_a_later_release_are_skipped() {
    let unknown_field = [0xfa, 0x07, 3, 1, 2, 3];
    let chunk = [only_chunk(application(1)).as_slice(), &unknown_field].concat();
    assert_eq!(read(compressed(&chunk).as_slice(), Bodies::All).unwrap(), application(1));
}

#[test]
fn facts_that_would_make_a_cycle_are_left_out() {
    let profile = application(1);
    let (root, frame) = (profile.traces[TraceId(0)].clone(), Frame::of(FunctionId(0)));
    let own_parent =
        Trace { origin: Origin::Stitch { parent: TraceId(9) }, exits: Vec::new(), ..root };
    let hostile = [
        Fact::Stack(StackId(0), Stack { caller: Some(StackId(1)), frame }),
        Fact::Stack(StackId(99), Stack { caller: Some(StackId(99)), frame }),
        Fact::Trace(TraceId(9), own_parent),
        Fact::Exit(TraceId(1), Exit { number: 0, count: 1, exact: true, to: Some(TraceId(0)) }),
        Fact::Sample(Sample { amount: f64::NAN, ..profile.samples[0] }),
    ];
    let mut writer = Writer::new(Vec::new()).unwrap();
    writer.append(profile.clone().into_facts().chain(hostile).collect()).unwrap();
    let found = read(writer.into_inner().as_slice(), Bodies::All).unwrap();
    assert_has(
        &found.warnings[0].message,
        "Left out 5 invalid facts. The first: stack 0 is defined twice",
    );
    assert!(!found.complete);
    assert_eq!(Profile { complete: true, warnings: Vec::new(), ..found }, profile);
}

#[test]
fn stacks_may_be_as_deep_as_the_limit_and_no_deeper() {
    for (depth, is_whole) in [(MAX_STACK_DEPTH, true), (MAX_STACK_DEPTH + 1, false)] {
        let mut run = Sketch::new(1);
        let function = run.function("f", "a.lua", 1, "");
        run.spend(1, State::Compiled, &vec![function; depth as usize]);
        let profile = read(bytes_of(run.out.finish()).as_slice(), Bodies::All).unwrap();
        assert_eq!(profile.complete, is_whole);
        assert_eq!(vmscope_analysis::Hot::time(&profile).functions().len(), usize::from(is_whole));
    }
}

#[test]
fn bombs_are_refused() {
    assert_eq!(damage(&framed(b"x", 65 << 20)), Damage::ChunkSize);
    assert_eq!(damage(&compressed(&vec![0; 1 << 20])), Damage::Expansion);
    assert_eq!(
        damage(&framed(&zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap(), 100)),
        Damage::Malformed
    );

    let empty = |tag: u8| [tag << 3 | 2, 0].repeat((1 << 20) + 1);
    let (functions, labels, settings) = (empty(12), field(2, &empty(6)), field(8, &empty(7)));
    for chunk in [functions, labels, settings] {
        assert_eq!(damage(&padded(&chunk)), Damage::Messages);
    }
}

/// Reserving a fact for each row would take 10 GB.
#[test]
fn rows_that_only_one_column_has_are_refused() {
    let stacks = field(15, &field(1, &vec![0; 60 << 20]));
    assert_eq!(damage(&padded(&stacks)), Damage::Malformed);
}

#[test]
fn a_traces_listing_keeps_in_proportion_to_its_body() {
    let with_snapshots = |count| {
        let mut profile = application(1);
        profile.processes.values_mut().for_each(|process| process.runtime = "luajit".into());
        let step = Step { place: profile.traces[TraceId(0)].start, depth: u16::MAX, patch: None };
        let snapshot =
            Snapshot { ir: 1, offset: 0, resume: None, slot_count: u16::MAX, slots: Vec::new() };
        let (steps, snapshots) = (vec![step], vec![snapshot; count]);
        let body = TraceBody { steps, snapshots, ..TraceBody::default() };
        profile.traces[TraceId(0)].body = Some(Box::new(body));
        profile
    };
    let listing = Folder::with([("a", with_snapshots(1))]).text("export a -f jdump");
    assert_has(&listing, "SNAP");
    assert!(listing.len() < 4000, "{}", listing.len());
    let found = read(bytes_of(with_snapshots(65_537)).as_slice(), Bodies::All).unwrap();
    assert_has(&found.warnings[0].message, "the limit of 65536 snapshots");
}

#[test]
fn the_writer_keeps_within_the_readers_limits() {
    let mut out = Builder::new(Run::default());
    let repetitive = out.source(Source { name: "a.lua".into(), text: Some("-".repeat(1 << 20)) });
    let huge = out.source(Source { name: "b.lua".into(), text: Some("-".repeat(65 << 20)) });
    let profile = read(bytes_of(out.finish()).as_slice(), Bodies::All).unwrap();
    assert!(profile.complete);
    assert_eq!(profile.sources[repetitive].text.as_ref().map(String::len), Some(1 << 20));
    assert_eq!(profile.sources[huge].text, None);
    assert_has(&profile.warnings[0].message, "b.lua is too long");
}

#[test]
fn each_bad_file_gets_a_message_that_names_the_cause() {
    let (bytes, ends) = three_chunks();
    let folder = Folder::new();
    folder.write("cut", &bytes[..ends[1] + 5]);
    let report = folder.json("report cut");
    assert_eq!((&report["complete"], &report["time"]["samples"]), (&false.into(), &2.into()));
    assert_eq!(column(&report["warnings"], "code"), serde_json::json!(["cut"]));
    assert_has(&folder.text("report cut"), "warning: The file is cut short.");
    folder.assert_error("check cut --max-finding 5", "cut is not complete");

    folder.write("stub", &bytes[..20]);
    folder.assert_error("report stub", "cannot read stub: the file is cut short");
    folder.write("later", [&bytes[..12], &[2, 0, 0, 0], &bytes[16..]].concat());
    folder
        .assert_error("report later", "it has format version 2, and this vmscope reads version 1");
    folder.write("image", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    folder.assert_error("report image", "cannot read image");
    folder.write("empty", "");
    folder.assert_error("report empty", "empty");
    folder.assert_error("report missing", "cannot open missing: No such file");
    fs::create_dir(folder.path("folder")).unwrap();
    folder.assert_error("report folder", "cannot read folder: Is a directory");
}
