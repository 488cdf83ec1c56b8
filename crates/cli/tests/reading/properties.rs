//! What holds for every profile.

use std::borrow::Cow;
use std::collections::BTreeMap;

use vmscope_analysis::*;
use vmscope_model::*;
use vmscope_recording::{Bodies, Writer, read, write_profile};
use vmscope_report::{Report, Sort, json, text};

use crate::arbitrary::{self, seeds};
use crate::{Folder, example};

pub fn bytes_of(profile: Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_profile(&mut bytes, profile).unwrap();
    bytes
}

/// It passes the reader's checks, and comes back the same.
#[track_caller]
fn assert_round_trip(profile: &Profile) {
    assert_eq!(&read(bytes_of(profile.clone()).as_slice(), Bodies::All).unwrap(), profile);
}

/// Amounts by metric, state and the labels of the stack: what does not depend on ids.
fn amounts(profiles: &[&Profile]) -> BTreeMap<(State, Vec<String>), f64> {
    let mut amounts = BTreeMap::new();
    for profile in profiles {
        for sample in Hot::time(profile).samples() {
            let labels = profile.frames(sample.context.stack).map(|it| profile.label(it.function));
            *amounts.entry((sample.context.state, labels.collect())).or_default() += sample.amount;
        }
    }
    amounts
}

/// Renders the profile in every way, and asserts that no terminal would obey the result.
pub fn render(profile: &Profile) {
    render_metric(profile, default_metric(profile));
    levels(profile).for_each(|metric| render_metric(profile, Some(metric)));
}

fn render_metric(profile: &Profile, metric: Option<MetricId>) {
    let place = profile.functions.iter().next().map(|(id, _)| id);
    let mut findings = vmscope_advice::findings(profile, &[]);
    findings.push(example::finding("rule", 0.5, place));
    let findings = &findings;
    let report = Report { profile, findings, dialects: &[], metric, top: None, sort: Sort::Own };
    let side = Side { profile, metric, findings };
    let diff = Diff::new(side, side);
    assert!(diff.functions.iter().all(|it| it.old == it.new && it.own.delta() == 0.0));
    assert!(increases(&diff, 0.0, false).iter().all(|increase| !increase.exceeds));
    compilations(profile, "f");

    let summary = text::summary(&report, "a\nb", false);
    assert!(summary.lines().count() <= 10, "{summary}");
    let mut documents = [Vec::new(), Vec::new()];
    json::write(&mut documents[0], &report).unwrap();
    json::write_diff(&mut documents[1], &diff, ["a", "b"], None).unwrap();
    let documents = documents.map(|bytes| String::from_utf8(bytes).unwrap());
    for document in &documents {
        serde_json::from_str::<serde_json::Value>(document).unwrap();
    }
    let texts = [summary, text::report(&report, false), text::diff(&diff, ["a", "b"], None, false)];
    for text in texts.iter().chain(&documents) {
        let is_obeyed = |it: char| (it.is_control() && it != '\n') || it == '\u{202e}';
        assert!(!text.contains(is_obeyed), "{text:?}");
    }
}

#[test]
fn a_profile_comes_back_as_it_was_written() {
    seeds(200).for_each(|seed| assert_round_trip(&arbitrary::profile(seed)));
}

#[test]
fn where_chunks_end_makes_no_difference() {
    for seed in seeds(50) {
        let profile = arbitrary::profile(seed);
        let facts: Vec<Fact> = profile.clone().into_facts().collect();
        let mut writer = Writer::new(Vec::new()).unwrap();
        for chunk in facts.chunks(1 + seed as usize % 17) {
            writer.append(chunk.to_vec()).unwrap();
        }
        assert_eq!(read(writer.into_inner().as_slice(), Bodies::All).unwrap(), profile);
    }
}

#[test]
fn bodies_that_are_written_apart_come_back_in_their_traces() {
    for seed in seeds(50) {
        let profile = arbitrary::profile(seed);
        let (mut queue, mut writer) = (Builder::default(), Writer::new(Vec::new()).unwrap());
        for fact in profile.clone().into_facts() {
            queue.push(fact);
            writer.take_bodies(&mut queue).unwrap();
        }
        writer.append(queue.take()).unwrap();
        assert_eq!(read(writer.into_inner().as_slice(), Bodies::All).unwrap(), profile);
    }
}

#[test]
fn skipping_bodies_keeps_those_of_sampled_traces_and_their_parents() {
    let mut skipped = 0;
    for seed in seeds(100) {
        let whole = arbitrary::profile(seed);
        let mut light = read(bytes_of(whole.clone()).as_slice(), Bodies::Sampled).unwrap();
        for site in whole.samples.iter().filter_map(|sample| sample.context.site) {
            let line =
                std::iter::successors(Some(site.trace), |id| whole.traces[*id].origin.parent());
            line.for_each(|id| assert_eq!(light.traces[id], whole.traces[id]));
        }
        for (id, trace) in whole.traces.iter().filter(|(_, trace)| trace.body.is_some()) {
            if light.traces[id].body.is_none() {
                skipped += 1;
                light.traces[id].body = trace.body.clone();
            }
        }
        assert_eq!(light, whole);
    }
    assert!(skipped > 0);
}

#[test]
fn merging_adds_up_and_loses_nothing() {
    for seed in seeds(100) {
        let (a, b) = (arbitrary::profile(seed), arbitrary::profile(seed + 1));
        let merged = Profile::merge(vec![a.clone(), b.clone(), a.clone()]);
        assert_round_trip(&merged);
        assert_eq!(amounts(&[&merged]), amounts(&[&a, &b, &a]));
        let starts = |profiles: &[&Profile]| -> Vec<_> {
            let starts = |it: &Profile| {
                it.traces.values().map(|trace| it.label(trace.start.function)).collect::<Vec<_>>()
            };
            profiles.iter().flat_map(|profile| starts(profile)).collect()
        };
        assert_eq!(starts(&[&merged]), starts(&[&a, &b, &a]));
        assert_eq!(merged.aborts.len(), 2 * a.aborts.len() + b.aborts.len());

        let twice = Profile::merge(vec![a.clone(), a.clone()]);
        assert_eq!(
            (&twice.sources, &twice.functions, &twice.stacks),
            (&a.sources, &a.functions, &a.stacks)
        );
    }
}

#[test]
fn totals_equal_those_from_walking_every_stack() {
    for seed in seeds(200) {
        let profile = arbitrary::profile(seed);
        let hot = Hot::time(&profile);
        let sum = |counts: &dyn Fn(&[FunctionId]) -> bool| -> f64 {
            let stack = |it: &Sample| {
                profile.frames(it.context.stack).map(|it| it.function).collect::<Vec<_>>()
            };
            hot.samples().filter(|it| counts(&stack(it))).map(|it| it.amount).sum()
        };
        let costs = BTreeMap::from_iter(hot.functions());
        for (id, _) in profile.functions.iter() {
            let cost = costs.get(&id).copied().unwrap_or_default();
            assert_eq!(cost.own.sum().amount, sum(&|stack| stack.first() == Some(&id)));
            assert_eq!(cost.total.amount, sum(&|stack| stack.contains(&id)));
        }
    }
}

#[test]
fn focus_and_ignore_split_a_profile_into_two_valid_ones() {
    for seed in seeds(100) {
        let profile = arbitrary::profile(seed);
        let pattern = || Some(Regex::new("^f$|lib/a").unwrap());
        let focused =
            Filter { focus: pattern(), ..Filter::default() }.apply(profile.clone()).unwrap();
        let rest =
            Filter { ignore: pattern(), ..Filter::default() }.apply(profile.clone()).unwrap();
        assert_eq!(amounts(&[&focused, &rest]), amounts(&[&profile]));

        let pids = profile.processes.values().filter_map(|process| process.pid).take(1).collect();
        let to_ns = (profile.resolution_ns > 0).then_some(1_000_000_000);
        let part = Filter { pids, to_ns, ..Filter::default() }.apply(profile.clone()).unwrap();
        let thread = Regex::new("1|a").ok();
        let threads = Filter { thread, ..Filter::default() }.apply(profile.clone()).unwrap();
        let span = Regex::new("^f$|lib").ok();
        let spans = Filter { span, ..Filter::default() }.apply(profile.clone()).ok();
        let plain = without_native_frames(Cow::Borrowed(&profile)).into_owned();
        let mut idle = profile.clone();
        set_idle_apart(&mut idle);
        name_waits(&mut idle, &[]);
        [focused, rest, part, threads, plain, idle]
            .iter()
            .chain(&spans)
            .for_each(assert_round_trip);
        per_span(profile.clone(), ".").iter().for_each(render);
        for grouping in Grouping::COARSE {
            if let Ok(grouped) = grouping.apply(profile.clone()) {
                assert_round_trip(&grouped);
                assert_eq!(Hot::time(&grouped).total(), Hot::time(&profile).total());
            }
        }
    }
}

#[test]
fn coarsening_changes_no_amount() {
    let mut run = example::Sketch::new(1);
    let function = run.function("f", "a.lua", 1, "");
    for at_ms in 0..60_000 {
        run.at_ms = at_ms;
        run.spend(1, State::Compiled, &[function]);
        let (process, at_ns, name) = (ProcessId(0), at_ms * example::MS, Name::new("frame"));
        run.out.span(process, name, at_ns, 1000);
        let (value, thread) = (at_ms % 1000, run.thread);
        run.out.push(Fact::Gauge(Gauge { at_ns, process, thread: None, name, value }));
        let total_ns = 1000 + u64::from(at_ms == 31_234);
        run.out.push(Fact::KeptSpan(KeptSpan {
            name,
            thread,
            at_ns,
            total_ns,
            samples: Vec::new(),
        }));
        let metric = run.out.metric(Metric::live());
        let context = Context::new(thread, None, State::Unknown);
        let samples = vec![Sample { at_ns, context, metric, count: 1, amount: at_ms as f64 }];
        run.out.push(Fact::Inventory(Inventory { at_ns, process, metric, samples }));
    }
    let fine = run.out.finish();
    let mut coarse = fine.clone();
    coarse.coarsen(50);
    assert!(fine.samples.len() > 500 && (32..=50).contains(&coarse.samples.len()));
    assert!(coarse.bulk() < 400, "{}", coarse.bulk());
    assert!(Hot::time(&coarse).samples().all(|sample| sample.at_ns % coarse.resolution_ns == 0));
    let figures = |profile: &Profile| {
        let (row, gauge) = (&spans(profile)[0], &Series::all(profile, "frame")[0]);
        let live = Hot::new(profile, profile.metric(Metric::LIVE)).total();
        (row.timing.clone(), row.kept[0].at_ns, gauge.first(), gauge.peak(), gauge.last(), live)
    };
    assert_eq!(figures(&coarse), figures(&fine));
    assert_eq!(Hot::time(&coarse).total(), Hot::time(&fine).total());
}

#[test]
fn every_profile_can_be_shown_and_its_text_stays_text() {
    render(&Profile::default());
    seeds(100).for_each(|seed| render(&arbitrary::profile(seed)));
}

/// Unlike [`render`], this reaches the runtimes' listings and advice.
#[test]
fn every_verb_takes_every_profile() {
    for seed in seeds(8) {
        let folder =
            Folder::with([("a", arbitrary::profile(seed)), ("b", arbitrary::profile(seed + 1))]);
        let exports = ["collapsed", "svg", "pprof", "speedscope", "callgrind", "trace", "jdump"];
        let exports = exports.map(|format| format!("export a -f {format}"));
        let others = ["report a", "report a -f html", "diff a b", "diff a b -f html"];
        for arguments in exports.iter().map(String::as_str).chain(others) {
            let ran = folder.run(&format!("{arguments} -o out"));
            let is_refusal = ran.status == 2 && arguments.starts_with("export");
            assert!(ran.status == 0 || is_refusal, "{arguments}: {}", ran.stderr);
        }
    }
}
