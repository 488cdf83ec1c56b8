//! Whether a report can say which process and which application was busy.

use serde_json::Value;
use vmscope_testkit::{sampled, stdout};

use crate::support::{Folder, RELEASES, Report, program};

const MODES: [&[&str]; 2] =
    [&["--rate", "1000"], &["--mode", "exact", "--modules", "crowd,Shop.*"]];
/// Of a thousand brief processes. One whose only sample is in a collection may not be readable.
const UNREAD: usize = 5;

impl Report {
    fn threads_of_kind(&self, kind: &str) -> Vec<&Value> {
        self.rows("threads").iter().filter(|thread| thread["kind"] == kind).collect()
    }

    /// How many threads have the frames, which only threads of this kind run, and another kind.
    fn strays(&self, folder: &Folder, kind: &str, frames: &str) -> usize {
        let arguments = ["report", "-f", "json", "--focus", frames, "test.vmscope"];
        let json: Value = serde_json::from_str(&stdout(folder.vmscope().args(arguments))).unwrap();
        let busy = json["threads"].as_array().unwrap().iter().filter(|it| it["total_ns"] != 0);
        assert!(self.threads_of_kind(kind).len() > 100, "{:#?}", self.rows("threads"));
        busy.filter(|thread| thread["kind"] != kind).count()
    }
}

#[test]
fn large_and_brief_processes_have_their_kind_label_and_application() {
    let folder = Folder::with(&["crowd.erl"]);
    for (release, mode) in RELEASES.into_iter().flat_map(|it| MODES.map(|mode| (it, mode))) {
        let run = || {
            folder.record_stdout(mode, folder.erl(release).args(["-s", "crowd", "main"]));
            folder.report()
        };
        sampled(run, |report| {
            let queues = report.threads_of_kind("crowd:queue/1");
            let mut labels: Vec<_> =
                queues.iter().map(|it| it["label"].as_str().unwrap()).collect();
            labels.sort();
            let label = |size| format!(r#"{{queue,<<"orders">>,{size},["eu",'Two words'],_}}"#);
            assert_eq!(labels, [label(10), label(200_000)], "{release} {mode:?}");
            for queue in queues {
                assert!(queue["name"].as_str().unwrap().ends_with("> crowd:queue/1"), "{queue}");
                assert_eq!(queue["application"], "fair", "{release} {mode:?}");
            }
            assert_eq!(report.threads_of_kind("crowd:init/1").len(), 1, "{release} {mode:?}");
            // The queues and the supervisor do that work too.
            assert!(report.strays(&folder, "crowd:brief/0", "crowd:-?work") <= 3 + UNREAD);
            assert!(
                report
                    .threads_of_kind("crowd:brief/0")
                    .iter()
                    .all(|it| it["application"] == "fair")
            );
            let work = report.function("crowd:queue/1");
            assert_eq!((&work["module"], &work["application"]), (&"crowd".into(), &"fair".into()));
        });
    }
}

/// A handler that took the lock of the atom table would wait for its own thread.
#[test]
fn names_beyond_ascii_are_read_while_the_atom_table_is_locked() {
    let folder = Folder::with(&["atoms.erl"]);
    for release in RELEASES {
        folder
            .record_stdout(&["--rate", "20000"], folder.erl(release).args(["-s", "atoms", "main"]));
        let report = folder.report();
        assert_eq!(report.function("atoms:größe_λ/1")["line"], 10, "{release}");
        assert!(!report.threads_of_kind("atoms:größe_λ/1").is_empty(), "{release}");
    }
}

#[test]
fn elixir_tasks_read_as_one_row_in_elixirs_spelling() {
    let folder = Folder::with(&[]);
    for (elixir, mode) in
        ["elixir", "elixir-1.19"].into_iter().flat_map(|it| MODES.map(|mode| (it, mode)))
    {
        let run = || {
            folder.record_stdout(mode, folder.tool(elixir, "elixir").arg(program("tasks.exs")));
            folder.report()
        };
        sampled(run, |report| {
            let [server] = report.threads_of_kind("Shop.Stock.init/1")[..] else {
                panic!("{elixir}")
            };
            assert!(server["name"].as_str().unwrap().ends_with("> Shop.Stock"), "{server}");
            assert_eq!(server["label"], r#"{:shelf, "top", Shop.Cart}"#);
            assert_eq!(report.function("Shop.Stock.handle_call/3")["module"], "Shop.Stock");
            assert!(!report.json["threads"].to_string().contains("Elixir."));

            let task = "anonymous fn/0 in Shop.Stock.count_all/1";
            assert!(
                report.strays(&folder, task, r"Shop\.Stock\.work") <= 1 + UNREAD,
                "{elixir} {mode:?}"
            );
            let by_kind =
                stdout(folder.vmscope().args(["report", "--group-by", "kind", "test.vmscope"]));
            assert!(by_kind.contains(task), "{by_kind}");
        });
    }
}
