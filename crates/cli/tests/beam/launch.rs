//! `vmscope record -- COMMAND` for each of the usual commands.

use std::fs::File;
use std::process::Command;

use vmscope_testkit::{stdout, wrap};

use crate::support::{Folder, RELEASES, program};

fn shop() -> Folder {
    let folder = Folder::with(&[]);
    stdout(Command::new("cp").arg("-R").arg(program("shop/.")).arg(folder.join("")));
    folder
}

#[test]
fn erl_behaves_as_it_does_alone_and_loses_nothing_at_halt() {
    let folder = Folder::with(&["greet.erl"]);
    let input = || File::open(program("sandbox.c")).unwrap();
    for release in RELEASES {
        let mut erl = folder.tool(release, "erl");
        erl.args([
            "first", "word", "-noshell", "-run", "greet", "main", "3", "-extra", "a b", "-x",
        ]);
        erl.env("ERL_AFLAGS", "+S 2 +sbwt none").env("ERL_FLAGS", "-shop size 2");
        let alone = erl.stdin(input()).output().unwrap();
        assert_eq!(alone.status.code(), Some(3));
        for mode in ["sample", "exact"] {
            let mut recorder = folder.recorder(&["--mode", mode, "--"]);
            assert_eq!(wrap(&mut recorder, &erl).stdin(input()).output().unwrap(), alone);
        }

        let report = folder.report();
        assert_eq!(
            (&report.json["mode"], &report.json["clock"]),
            (&"exact".into(), &"wall".into())
        );
        assert!(report.warning("tracing-overhead").unwrap().contains("call-heavy"));
        assert_eq!(report.function("greet:spin/1")["calls"], 100 * 201, "{release}");
        assert!(report.microseconds("greet:last_words/1;sleep") >= 29_000.0, "{release}");
        assert!(report.json["time"]["by_state"]["waiting"].as_u64().unwrap() >= 29_000_000);
        assert_eq!(report.function("greet:last_words/1")["line"], 11);
        assert!(!report.json["processes"].to_string().contains("vmscope_launch"));
        let version = report.rows("processes")[0]["version"].as_str().unwrap();
        assert!(version.starts_with(&release.replace("otp", "OTP ")), "{version}");
    }
}

#[test]
fn a_module_that_is_loaded_just_before_the_halt_is_linked_to_its_source() {
    let folder = Folder::with(&["greet.erl"]);
    for is_stripped in [false, true] {
        if is_stripped {
            folder.strip("greet.beam");
        }
        for (release, options) in RELEASES.into_iter().flat_map(|release| {
            [["--mode", "exact"], ["--capture", "greet:last_words/1"]].map(|it| (release, it))
        }) {
            folder
                .record_stdout(&options, folder.erl(release).args(["-run", "greet", "main", "0"]));
            let report = folder.report();
            let spin = report.function("greet:spin/1");
            assert_eq!(
                spin["file"].as_str(),
                program("greet.erl").to_str(),
                "{release} {options:?}"
            );
            assert_eq!(spin["line"], 15);
        }
    }
}

#[test]
fn an_escript_is_sampled_and_linked_to_its_text() {
    let folder = Folder::with(&[]);
    for release in RELEASES {
        let mut escript = folder.tool(release, "escript");
        let output = folder.record(&[], escript.arg(program("script")).args(["-v", "two words"]));
        assert_eq!(output.status.code(), Some(7));
        assert_eq!(String::from_utf8_lossy(&output.stdout), "[\"-v\",\"two words\"] 0\n");
        let report = folder.report();
        let is_main = |it: &&serde_json::Value| it["name"].as_str().unwrap().ends_with(":main/1");
        let main = report.rows("functions").iter().find(is_main).unwrap();
        assert!(main["file"].as_str().unwrap().ends_with("programs/script"), "{release}: {main}");
        assert!(report.microseconds("erlang:phash2/2") > 0.0);
    }
}

#[test]
fn elixir_reads_as_elixir_under_mix() {
    let folder = shop();
    let mut mix = folder.tool("elixir", "mix");
    let printed = folder.record_stdout(&[], mix.args(["run", "-e", "Shop.Cart.total(1000)"]));
    assert!(printed.ends_with("total 500500\n"), "{printed}");
    let report = folder.report();
    let total = report.function("Shop.Cart.total/1");
    assert!(total["file"].as_str().unwrap().ends_with("/lib/cart.ex"), "{total}");
    assert_eq!(total["line"], 2);
    assert_eq!(report.function("anonymous fn/2 in Shop.Cart.total/1")["line"], 3);
    assert!(report.microseconds("Elixir.Shop.Cart:price/1;erlang:phash2/1") > 0.0);
    assert!(folder.everything_recorded().contains("defp price(item)"));

    let options = ["--capture", "Shop.Cart.total/1", "--modules", "Shop.*", "--no-source"];
    folder.record_stdout(&options, &mix);
    let report = folder.report();
    let price = report.function("Shop.Cart.price/1");
    assert_eq!((&price["calls"], &price["line"]), (&1000.into(), &7.into()));
    assert_eq!(report.function("Shop.Cart.total/1")["calls"], 1);
    assert_eq!(report.microseconds("Elixir.Enum"), 0.0);
    assert!(!folder.everything_recorded().contains("defp price(item)"));
}

#[test]
fn an_elixir_script_keeps_its_arguments_and_its_cookie_to_itself() {
    let folder = shop();
    let mut elixir = folder.tool("elixir", "elixir");
    elixir.args(["--cookie", "s3cret", "-r", "lib/cart.ex", "-e", "Shop.Cart.total(3)"]);
    elixir.args(["-e", "IO.inspect(System.argv())", "--", "a b"]);
    let printed = folder.record_stdout(&["--mode", "exact", "--modules", "Shop.Cart"], &elixir);
    assert_eq!(printed, "total 6\n[\"a b\"]\n");
    assert_eq!(folder.report().function("Shop.Cart.price/1")["calls"], 3);
    assert!(!folder.everything_recorded().contains("s3cret"));
}

#[test]
fn rebar3_is_recorded_in_both_modes() {
    let folder = shop();
    let mut rebar3 = folder.tool("rebar3", "rebar3");
    folder.record_stdout(&["--rate", "5000"], rebar3.arg("compile"));
    assert!(folder.join("_build/default/lib/shop/ebin/shop.beam").is_file());
    assert!(folder.report().microseconds("rebar3:") > 0.0);

    folder.record_stdout(&["--mode", "exact", "--modules", "rebar_prv_*"], &rebar3);
    assert_eq!(folder.report().function("rebar_prv_compile:do/1")["calls"], 1);
}

#[test]
fn a_mistake_in_the_options_is_named_before_the_command_runs() {
    let folder = Folder::with(&[]);
    for (options, advice) in
        [(&["--capture", "total/2"], "Shop.Cart.total/2"), (&["--modules", "shop"], "--mode exact")]
    {
        let output = folder.record(options, Command::new("echo").arg("ran"));
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(125), &b""[..]));
        assert!(String::from_utf8_lossy(&output.stderr).contains(advice));
    }
}

#[test]
fn a_recorded_vm_is_spared_the_modules_that_are_slow_to_load() {
    let folder = Folder::with(&[]);
    let look = "erlang:display([erlang:module_loaded(M) || M <- [epp, unicode_util]]), halt()";
    for release in RELEASES {
        let mut erl = folder.erl(release);
        let alone = stdout(erl.args(["-eval", look]));
        assert_eq!(folder.record_stdout(&[], &erl), alone, "{release}");
    }
}
