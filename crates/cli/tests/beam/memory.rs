//! `vmscope heap` on a node, `record --heap` and `record --alloc`.

use vmscope_model::{Gauge, Metric, Profile, Sample};
use vmscope_testkit::{sampled, stdout};

use crate::node::{Network, Node, Running};
use crate::support::{Folder, RELEASES};

fn path(profile: &Profile, sample: &Sample) -> String {
    let frames = profile.frames(sample.context.stack);
    let mut names = Vec::from_iter(frames.map(|it| profile.functions[it.function].name.as_str()));
    names.reverse();
    names.join(" > ")
}

/// Of the samples whose path has these steps.
fn megabytes<'a>(
    profile: &Profile,
    samples: impl IntoIterator<Item = &'a Sample>,
    steps: &str,
) -> f64 {
    let samples = samples.into_iter().filter(|it| path(profile, it).contains(steps));
    samples.map(|it| it.amount / 1e6).sum()
}

#[test]
fn a_census_names_every_kind_of_holder_and_accounts_for_all() {
    let network = Network::with(&["hoards.erl"]);
    for release in RELEASES {
        let name = format!("{release}@localhost");
        let mut node =
            Node::start(network.erl(release, &name).args(["-run", "hoards", "main", "3000"]));
        let pid = node.process.0.id().to_string();
        let target = if release == "otp28" { ["--pid", &pid] } else { ["--node", &name] };
        let mut heap = network.enter(network.folder.vmscope());
        stdout(heap.args(["heap", "--quiet", "--force", "-o", "test.vmscope"]).args(target));
        network.folder.report();
        let profile = network.folder.profile();
        let held = |steps| megabytes(&profile, &profile.samples, steps);
        for (steps, size) in [
            ("erlang:apply/2 > hoarder > binaries", 40.0),
            ("stateful > heap", 8.0),
            ("forgetful > dictionary", 1.0),
            ("deaf > mailbox", 16.0),
            ("slow > mailbox", 8.0),
            ("keeper > ETS table sessions", 16.0),
            ("keeper > ETS table pictures > binaries", 24.0),
            ("hoards:init/1 > [*] > binaries", 8.0),
        ] {
            assert!((held(steps) / size - 1.0).abs() < 0.25, "{release}: {steps} {}", held(steps));
        }
        for steps in ["VM > atoms", "VM > code", "kernel > erlang:apply/2 > code_server"] {
            assert!(held(steps) > 0.0, "{release}: {steps}");
        }
        let crowd =
            profile.samples.iter().find(|it| path(&profile, it).ends_with("hoards:init/1 > [*]"));
        assert_eq!(crowd.unwrap().count, 3000);
        assert!(profile.samples.len() < 400, "{}", profile.samples.len());

        let [Gauge { value, .. }] = profile.gauges[..] else { panic!("{:?}", profile.gauges) };
        assert!((held("") * 1e6 / value as f64 - 1.0).abs() < 0.01, "{} {value}", held(""));
        let own_figure: f64 = node.ask("").parse().unwrap();
        assert!((own_figure / value as f64 - 1.0).abs() < 0.1, "{own_figure} {value}");
    }
}

#[test]
fn a_recording_has_the_size_over_time_and_the_holder_that_grows() {
    let folder = Folder::with(&["hoards.erl"]);
    let run =
        || folder.record_stdout(&["--heap"], folder.erl("otp28").args(["-s", "hoards", "grow"]));
    sampled(run, |_| {
        let profile = folder.profile();
        let [first, .., last] = &profile.inventories[..] else { panic!("too few inventories") };
        let held = |samples| megabytes(&profile, samples, "leaky > binaries");
        assert!(held(&last.samples) > held(&first.samples) + 2.0);
        let sizes = Vec::from_iter(profile.gauges.iter().filter(|it| it.name == Gauge::HEAP));
        assert!(sizes.len() > 8 && sizes[sizes.len() - 1].value > sizes[0].value + 10_000_000);
        assert!(!format!("{:?}", profile.threads).contains("vmscope_"));
    });
}

#[test]
fn allocations_go_to_the_stacks_that_make_them() {
    let folder = Folder::with(&["hoards.erl"]);
    for release in RELEASES {
        let run = || {
            folder
                .record_stdout(&["--alloc"], folder.erl(release).args(["-s", "hoards", "allocate"]))
        };
        sampled(run, |_| {
            let profile = folder.profile();
            let metric = profile.metric(Metric::ALLOCATED).unwrap();
            for (steps, size) in [
                ("hoards:lists/2", 1200.0),
                ("hoards:tuples/2", 400.0),
                ("hoards:binaries/0 > binary:copy/2", 800.0),
            ] {
                let found = megabytes(
                    &profile,
                    profile.samples.iter().filter(|it| it.metric == metric),
                    steps,
                );
                assert!((found / size - 1.0).abs() < 0.25, "{release}: {steps} {found}");
            }
        });
    }
}

#[test]
fn a_node_is_left_untouched_whether_the_recording_ends_or_is_killed() {
    let network = Network::new();
    for release in ["otp25", "otp29"] {
        let name = format!("{release}@localhost");
        let mut node = network.node(release, &name);
        let options = ["--node", &name, "--wall", "--alloc", "--heap"];
        let recorder = Running(network.recorder(&options).spawn().unwrap());
        node.becomes_profiled();
        drop(recorder);
        node.becomes_untouched();

        stdout(network.recorder(&options).args(["-d", "700ms"]));
        node.becomes_untouched();
        let profile = network.folder.profile();
        assert!(
            profile.metric(Metric::ALLOCATED).is_some() && profile.metric(Metric::WAITED).is_some()
        );
        let is_warned = network.folder.report().warning("already-traced").is_some();
        assert_eq!(is_warned, release == "otp25");
        let tasks = std::fs::read_dir(format!("/proc/{}/task", node.process.0.id())).unwrap();
        let mut names = tasks.map(|task| std::fs::read(task.unwrap().path().join("comm")).unwrap());
        assert!(!names.any(|name| name == b"vmscope\n"));
    }
}
