//! The applications as git dependencies.

use std::fs;
use std::process::Command;

use vmscope_testkit::{repository, stdout, tool};

use crate::collapsed::Collapsed;
use crate::lab::{Lab, libraries, sources};

/// Makes a project that depends on a repository with the applications in it.
fn project(lab: &Lab, manifest: &str) {
    let [origin, project] = ["origin", "shop"].map(|name| lab.folder.path().join(name));
    fs::create_dir_all(&origin).unwrap();
    let files = ["Cargo.toml", "runtimes/beam/apps"];
    stdout(
        Command::new("cp")
            .current_dir(repository())
            .args(["-r", "--parents"])
            .args(files)
            .arg(&origin),
    );
    let git = |arguments: &[&str]| {
        let author = ["-c", "user.name=test", "-c", "user.email=test@localhost"];
        stdout(Command::new("git").current_dir(&origin).args(author).args(arguments))
    };
    git(&["init", "--initial-branch=main"]);
    git(&["add", "."]);
    git(&["commit", "--no-gpg-sign", "--message=Applications"]);

    fs::create_dir_all(&project).unwrap();
    let text = fs::read_to_string(sources().join("dependent").join(manifest)).unwrap();
    let url = format!("file://{}", origin.display());
    fs::write(project.join(manifest), text.replace("REPOSITORY", &url)).unwrap();
}

fn build_tool(lab: &Lab, name: &str, program: &str) -> Command {
    let mut command = tool(name).command(program);
    let path =
        format!("{}:{}", sources().join("dependent").display(), std::env::var("PATH").unwrap());
    command
        .current_dir(lab.folder.path().join("shop"))
        .env("PATH", path)
        .env("HOME", lab.folder.path());
    command.env("BUILT_LIBRARY", libraries().join("vmscope/priv/vmscope_nif.so"));
    command.env("MIX_REBAR3", tool("rebar3").path());
    command
}

#[track_caller]
fn fail_to_build(tool: &mut Command) {
    let output = tool.env("FAIL_TO_BUILD", "1").output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success() && said.contains("vmscope: cargo failed"), "{said}");
}

#[test]
fn rebar3_builds_them_also_after_a_failure() {
    let lab = Lab::new("otp25");
    project(&lab, "rebar.config");
    fail_to_build(build_tool(&lab, "rebar3", "rebar3").arg("compile"));
    stdout(build_tool(&lab, "rebar3", "rebar3").arg("compile"));
    // What is built is not built again.
    stdout(build_tool(&lab, "rebar3", "rebar3").arg("compile").env("FAIL_TO_BUILD", "1"));
    let paths = ["vmscope", "eflambe"]
        .map(|name| format!("_build/default/lib/{name}/runtimes/beam/apps/{name}/ebin"));
    let mut erl = build_tool(&lab, "otp25", "erl");
    erl.arg("-pa").args(paths).arg(libraries().join("programs/ebin"));
    let rows = Collapsed::parse(&stdout(erl.args(["-noshell", "-s", "programs", "flame_graph"])));
    assert!(rows.ending_in("subject:helper/1") > 0);
}

#[test]
fn mix_builds_them_also_after_a_failure() {
    let lab = Lab::new("otp25");
    project(&lab, "mix.exs");
    fail_to_build(build_tool(&lab, "elixir", "mix").args(["do", "deps.get", "+", "compile"]));
    stdout(build_tool(&lab, "elixir", "mix").arg("compile"));
    let mut mix = build_tool(&lab, "elixir", "mix");
    let rows = Collapsed::parse(&stdout(mix.arg("run").arg(sources().join("drop_in.exs"))));
    assert!(rows.ending_in("Elixir.Shop.Cart:with_tax/1") > 0);
}
