//! LuaJIT's settings: the JIT's parameters, `jit=off`, and the collector's `setpause` and `setstepmul`.

use vmscope_collect::{Keep, Launch, Tuner, program_name, setting_name, shell_line};
use vmscope_luajit_vm::protocol::TUNING_VARIABLE;
use vmscope_model::Process;

const JIT_OFF: &str = "jit=off";
/// Each is tried with those of its values that are above the process's own.
const RAISED: &[&[(&str, u64)]] = &[
    &[("maxtrace", 16_000), ("maxmcode", 32_768)],
    &[("maxrecord", 16_000), ("maxirconst", 2000), ("maxsnap", 2000), ("maxside", 400)],
    &[("loopunroll", 60), ("callunroll", 12), ("instunroll", 16)],
    &[("hotloop", 400), ("hotexit", 100)],
];

pub struct LuaJitTuner;

fn is_collectors(setting: &str) -> bool {
    ["setpause", "setstepmul"].contains(&setting_name(setting))
}

fn lua(settings: &[String]) -> String {
    let (mut statements, mut parameters) = (Vec::new(), Vec::new());
    for setting in settings {
        match setting.split_once('=') {
            _ if setting == JIT_OFF => statements.push("jit.off()".into()),
            Some((name, value)) if is_collectors(name) => {
                statements.push(format!("collectgarbage(\"{name}\", {value})"));
            }
            _ => parameters.push(format!("\"{setting}\"")),
        }
    }
    if !parameters.is_empty() {
        statements.insert(0, format!("jit.opt.start({})", parameters.join(", ")));
    }
    statements.join(" ")
}

fn options(setting: &String) -> Vec<String> {
    match setting.as_str() {
        JIT_OFF => vec!["-joff".into()],
        _ if is_collectors(setting) => vec!["-e".into(), lua(std::slice::from_ref(setting))],
        _ => vec![format!("-O{setting}")],
    }
}

impl Tuner for LuaJitTuner {
    fn usual(&self, process: &Process) -> Vec<Vec<String>> {
        let raises = |(name, value): &&(&str, u64)| {
            process.setting(name).and_then(|it| it.parse::<u64>().ok()).is_none_or(|it| it < *value)
        };
        let raised = RAISED.iter().map(|group| {
            group.iter().filter(raises).map(|(name, value)| format!("{name}={value}")).collect()
        });
        let has_jit = process.setting("jit") != Some("off");
        let of_jit = raised.chain([vec![JIT_OFF.into()]]).filter(|_| has_jit);
        of_jit.chain([vec!["setpause=400".into()]]).collect()
    }

    fn go_together(&self, a: &str, b: &str) -> bool {
        ![a, b].contains(&JIT_OFF) || is_collectors(a) || is_collectors(b)
    }

    fn apply(&self, settings: &[String], launch: &mut Launch<'_>) {
        launch.preload(crate::AGENT);
        launch.set(TUNING_VARIABLE, lua(settings));
    }

    fn keep(&self, settings: &[String], command: &[String], process: &Process) -> Keep {
        let code = lua(settings);
        // With -e and no script, luajit would no longer read its program from standard input.
        if program_name(command).starts_with("luajit")
            && command.len() > 1
            && process.command.get(1..) == command.get(1..)
        {
            let options: Vec<_> = settings.iter().flat_map(options).collect();
            let line = shell_line(command[..1].iter().chain(&options).chain(&command[1..]));
            return Keep { line, place: "Run it as" };
        }
        let (line, place) = match program_name(&process.command) {
            "nginx" | "openresty" => (
                format!("init_by_lua_block {{ {code} }}"),
                "Put this in the http block of nginx.conf, or its Lua first in the init_by_lua \
                 that is there",
            ),
            "nvim" if process.command.iter().all(|word| word != "-l") => {
                (code, "Make this the first line of init.lua, or of init.vim after `lua `")
            }
            "love" => (code, "Make this the first line of conf.lua"),
            _ => (code, "Put this at the top of the first Lua script that the program runs"),
        };
        Keep { line, place }
    }
}

#[test]
fn each_host_has_its_own_line() {
    let words = |text: &str| Vec::from_iter(text.split('|').map(String::from));
    let keep = |settings: &str, command: &str, own: &str| {
        let (host, pid, version, ended) = Default::default();
        let (runtime, own, none) = ("luajit".into(), words(own), Vec::new());
        let process = Process { host, pid, runtime, version, command: own, settings: none, ended };
        let Keep { line, place } = LuaJitTuner.keep(&words(settings), &words(command), &process);
        format!("{place}: {line}")
    };
    assert_eq!(
        keep("maxtrace=8000|setpause=400", "luajit|my app.lua", "luajit|my app.lua"),
        r#"Run it as: luajit -Omaxtrace=8000 -e 'collectgarbage("setpause", 400)' 'my app.lua'"#
    );
    for (own, ending) in [
        ("nginx: worker process", "is there: init_by_lua_block { jit.off() }"),
        ("/usr/bin/nvim|--embed", "after `lua `: jit.off()"),
        ("nvim|-l|job.lua", "program runs: jit.off()"),
        ("love|.", "conf.lua: jit.off()"),
        ("luajit|/usr/bin/tool", "program runs: jit.off()"),
    ] {
        assert!(keep("jit=off", "./run.sh", own).ends_with(ending), "{own}");
    }
}
