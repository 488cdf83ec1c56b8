//! Time is charged to the code that ran, under that code's own name and text.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use tempfile::TempDir;
use vmscope_luajit_advice::LuaJitDialect;
use vmscope_model::*;
use vmscope_testkit::{LuaJit, command, repository, sampled, stdout, tool};

use crate::support::*;

#[test]
fn an_interpreters_helper_is_charged_to_its_own_caller() {
    for luajit in LuaJit::all() {
        let mut command = luajit.command();
        let run =
            record(&["--rate", "5000"], command.arg("-joff").arg(file("programs/helpers.lua")));
        let callees: BTreeMap<_, _> =
            run.stdout.lines().flat_map(|it| it.split_once('\t')).collect();
        assert_eq!(callees.len(), 39, "{}", run.stderr);
        let is_right = |names: &[&str]| match names {
            [.., phase] if callees.contains_key(phase) => true,
            [.., phase, callee] => callees.get(phase) == Some(callee),
            _ => false,
        };
        let in_phase = |names: &[&str]| names.iter().any(|name| callees.contains_key(name));
        let share = |fits: &dyn Fn(&[&str]) -> bool| time_share(&run.profile, |_, it| fits(it));
        assert_eq!(share(&|names| in_phase(names) && !is_right(names)), 0.0, "{}", luajit.name);
        assert!(share(&is_right) > 0.95, "{}: {}", luajit.name, run.read("report"));
        for slow in ["math.sin", "math.tan", "math.fmod"] {
            let phase = callees.iter().find(|(_, callee)| **callee == slow).unwrap().0;
            let part = share(&|it| it.ends_with(&[slow])) / share(&|it| it.contains(phase));
            // To an emulator, a slow instruction costs no more than any of the loop's.
            let least = if cfg!(target_arch = "aarch64") { 0.25 } else { 0.5 };
            assert!(part > least, "{slow} has {part} on {}", luajit.name);
        }
    }
}

/// The innermost functions that have a tenth of the time.
fn hot_leaves(run: &Recorded) -> BTreeSet<&str> {
    let names = run.profile.functions.values().map(|function| function.name.as_str());
    names.filter(|name| time_share(&run.profile, |_, it| it.last() == Some(name)) > 0.1).collect()
}

#[test]
fn c_functions_are_told_apart() {
    tool("cjson").path();
    sampled_on_every_build(&[], "programs/closures_of_c.lua", |run| {
        let hot = Vec::from_iter(hot_leaves(&run));
        let [first, second, "cjson.safe.decode", "cjson.safe.encode"] = hot[..] else {
            panic!("{hot:?}")
        };
        assert!([first, second].iter().all(|name| name.starts_with("C function (cjson.so+0x")));
    });
}

#[test]
fn neovims_functions_have_their_own_names() {
    let mut nvim = command("nvim");
    nvim.args(["--clean", "--headless", "-l"]).arg(file("programs/vim_functions.lua"));
    sampled(
        || record(&[], &nvim),
        |run| assert!(hot_leaves(&run).is_superset(&["vim.fn.split", "vim.fn.toupper"].into())),
    );
}

#[test]
fn varying_booleans_are_no_change_of_type() {
    on_every_build(&[], "programs/varying_booleans.lua", |run| {
        let findings = LuaJitDialect.findings(&run.profile);
        assert_eq!(findings.iter().find(|finding| finding.rule == "type-guard"), None);
    });
}

fn text_of<'a>(run: &'a Recorded, name: &str) -> Option<&'a str> {
    // The frame of its loading has a source of that name too, which never has a text.
    let mut sources = run.profile.sources.values().filter(|source| source.name == name).peekable();
    assert!(sources.peek().is_some(), "{name}");
    sources.find_map(|source| source.text.as_deref())
}

#[test]
fn bytecode_is_shown_with_its_own_text_or_none() {
    let own = "local sum = 0\nfor i = 1, 1e6 do sum = sum + i % 7 end\n";
    let other = "local count = 0\nfor i = 1, 1e6 do count = count + i % 7 end\n";
    for luajit in LuaJit::all() {
        for (start, later, expected) in [("other", "../own", Some(own)), ("own", "../other", None)]
        {
            let folder = TempDir::new().unwrap();
            for (name, text) in [("own", own), ("other", other)] {
                fs::create_dir(folder.path().join(name)).unwrap();
                fs::write(folder.path().join(name).join("job.lua"), text).unwrap();
            }
            let compile = "io.open('../job.bin', 'w'):write(string.dump(loadfile('job.lua')))";
            stdout(luajit.command().args(["-e", compile]).current_dir(folder.path().join("own")));
            let mut command = luajit.command();
            command.arg("-e").arg(format!("require('lfs').chdir('{later}') dofile('../job.bin')"));
            command.current_dir(folder.path().join(start));
            let run = record_in(folder, &[], &command);
            assert_eq!(text_of(&run, "job.lua"), expected, "{}", luajit.name);
            assert_eq!(run.warns("source-differs"), expected.is_none());
        }
    }
}

#[test]
fn the_start_of_a_long_source_is_kept_and_the_cut_is_named() {
    let (folder, start) = (TempDir::new().unwrap(), "for _ = 1, 1e6 do end\n");
    fs::write(folder.path().join("long.lua"), start.to_owned() + &"-- padding\n".repeat(400_000))
        .unwrap();
    let run = record_in(folder, &[], LuaJit::debian().command().arg("long.lua"));
    let text = text_of(&run, "long.lua").unwrap();
    assert!(text.starts_with(start) && text.ends_with("padding\n") && text.len() > 4_000_000);
    let warning = run.profile.warnings.iter().find(|warning| warning.code == "source-cut");
    assert!(warning.unwrap().message.contains("4 MiB of the text of long.lua"));
}

/// What the VM's assembler calls for each opcode that does not name its callee.
fn opcodes_that_call(helper: &str) -> &'static [&'static str] {
    match helper {
        "lj_buf_tostr" => &["BUFSTR"],
        "lj_buf_putstr" | "lj_buf_putchar" | "lj_buf_putmem" => &["BUFPUT"],
        "lj_strfmt_putint" | "lj_strfmt_putnum" => &["BUFPUT"],
        "lj_strfmt_int" | "lj_strfmt_num" | "lj_strfmt_char" => &["TOSTR"],
        "lj_str_new" => &["SNEW", "XSNEW"],
        "lj_tab_new1" => &["TNEW"],
        "lj_tab_dup" => &["TDUP"],
        "lj_tab_newkey" => &["NEWREF"],
        "lj_tab_len" | "lj_tab_len_hint" => &["ALEN"],
        "lj_gc_barrieruv" => &["OBAR"],
        "lj_strscan_num" => &["STRTO"],
        "lj_vm_modi" => &["MOD"],
        "pow" => &["POW"],
        _ => &[],
    }
}

fn helper_called(body: &TraceBody, row: &MachineRow) -> Option<Name> {
    let mut words = row.text.split(' ');
    words.next().filter(|mnemonic| ["call", "bl", "blr"].contains(mnemonic))?;
    let name = words.next_back()?;
    body.machine.symbols.iter().find_map(|(_, symbol)| match symbol {
        Symbol::Function(helper) if *helper == name => Some(*helper),
        _ => None,
    })
}

#[test]
fn each_call_in_a_trace_is_paired_with_the_ir_that_makes_it() {
    for luajit in LuaJit::all() {
        let mut orders = luajit.command();
        orders.arg(repository().join("examples/orders.lua"));
        let mut seen = BTreeSet::new();
        for command in [orders, luajit.luacheck()] {
            let profile = record(&[], &command).profile;
            for (id, trace) in profile.traces.iter().take(1500) {
                let Some(body) = &trace.body else { continue };
                for row in LuaJitDialect.list_trace(&profile, id).machine {
                    // The collector's step belongs to no one instruction.
                    let helper = helper_called(body, &row).filter(|it| *it != "lj_gc_step_jit");
                    let Some(helper) = helper else { continue };
                    let (first, last) = row.ir.unwrap_or_else(|| panic!("{row:?}"));
                    let paired = &body.ir[first as usize - 1];
                    let is_named = paired.operands[1] == Operand::Word(helper);
                    let fits =
                        is_named || opcodes_that_call(&helper).contains(&paired.opcode.as_str());
                    assert!(fits && first == last, "{helper}: {paired:?}");
                    seen.insert(helper.as_str());
                }
            }
        }
        assert!(seen.contains("lj_buf_tostr") && seen.len() > 8, "{seen:?}");
    }
}
