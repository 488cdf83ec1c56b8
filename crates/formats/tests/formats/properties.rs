//! Seeded. For a longer search, set `PROPTEST_CASES` and `PROPTEST_RNG_SEED`.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use vmscope_model::*;

use crate::*;

fn config() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

/// Text made of whatever means something in one of the formats.
fn awkward_text(most: usize) -> impl Strategy<Value = String> {
    let pieces = [
        "a", "b", "é", "𝒳", " ", "\t", "\n", "\r", ";", "; ", "[", "]", "(", ")", " (f:1)", "#",
        "//", "1", " 2", " 3\n", ".", ",", "e", "-", ":", "<", "&", "\"", "\\", "\0", "\x1b",
        "\u{feff}", "\u{a0}",
    ];
    vec(select(pieces.to_vec()), 0..most).prop_map(|pieces| pieces.concat())
}

/// Nanoseconds by stack, under a common root.
fn profile_of(rows: &[(Vec<String>, u32)]) -> Profile {
    let mut profile = read("root 0");
    let root = profile.stacks.iter().next().unwrap().0;
    profile.metrics.insert(MetricId(0), Metric::time(Method::Counted));
    for (names, amount) in rows {
        let mut stack = root;
        for name in names {
            let function = FunctionId(profile.functions.len() as u32);
            profile.functions.insert(function, Function::named(name, FunctionKind::Script));
            let caller = Some(std::mem::replace(&mut stack, StackId(profile.stacks.len() as u32)));
            profile.stacks.insert(stack, Stack { caller, frame: Frame::of(function) });
        }
        let (thread, state) = (ThreadId(0), State::Unknown);
        let context = Context::new(thread, Some(stack), state);
        let amount = f64::from(*amount);
        profile.samples.push(Sample { at_ns: 0, context, metric: MetricId(0), count: 0, amount });
    }
    profile
}

fn total(profile: &Profile) -> f64 {
    profile.samples.iter().map(|sample| sample.amount).sum()
}

/// Whatever is accepted can be written in every format.
fn survives(file: &[u8]) {
    let Ok(profile) = import(file, "file") else { return };
    for format in FORMATS {
        if let Err(error) = export(&profile, format.name) {
            assert_eq!(error.to_string(), "there are no samples to draw");
        }
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn rows_add_up_in_any_order(rows in vec((vec(select(vec!["a", "ab", "a b()", "[a; b]"]), 1..5), 1..99u32), 1..30)) {
        let mut sums = BTreeMap::new();
        rows.iter().for_each(|(stack, weight)| *sums.entry(stack.clone()).or_insert(0) += weight);
        let row = |(stack, weight): (Vec<&str>, u32)| format!("{} {weight}\n", stack.join(";"));
        let file: String = rows.into_iter().map(row).collect();
        prop_assert_eq!(stacks(&read(file)), sums.into_iter().map(row).collect::<String>());
    }

    #[test]
    fn any_name_stays_one_frame(names in vec(awkward_text(6), 1..5)) {
        let profile = profile_of(&[(names.clone(), 5000)]);
        for format in ["collapsed", "pprof"] {
            let back = read(export(&profile, format).unwrap());
            prop_assert_eq!(back.frames(back.samples[0].context.stack).count(), names.len() + 1);
            prop_assert_eq!(back.warnings, []);
        }
        let json: serde_json::Value = serde_json::from_slice(&export(&profile, "speedscope").unwrap())?;
        let innermost = json["profiles"][0]["samples"][0][names.len()].as_u64().unwrap() as usize;
        prop_assert_eq!(json["shared"]["frames"][innermost]["name"].as_str(), names.last().map(|it| &**it));
    }

    #[test]
    fn rounding_to_microseconds_keeps_the_total(amounts in vec(1..900u32, 20..60)) {
        let rows: Vec<_> = (0..).zip(amounts).map(|(at, ns)| (vec![format!("f{at}")], ns)).collect();
        let profile = profile_of(&rows);
        prop_assert!((total(&read(stacks(&profile))) - total(&profile) / 1e3).abs() < 0.501);
    }

    #[test]
    fn no_text_breaks_a_reader_or_a_writer(text in awkward_text(60)) {
        survives(text.as_bytes());
        survives(&utf16(&text, u16::to_be_bytes));
    }

    #[test]
    fn no_damage_to_pprof_does(changes in vec(any::<(Index, u8, bool)>(), 1..4)) {
        let mut file = pprof::foreign(&[30]);
        for (at, byte, is_small) in changes {
            *at.get_mut(&mut file) = if is_small { byte % 24 } else { byte };
        }
        survives(&file);
    }
}
