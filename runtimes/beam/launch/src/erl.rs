//! A local `erl` that runs one of vmscope's tools: an installation's, or a release's own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use crate::process::owner;

const FLAGS: &str = "+S 1 +SDcpu 1 +SDio 1 +sbwt none +sbwtdcpu none +sbwtdio none -noinput";
const START: &str = include_str!("tool.eval");
/// The names under which Mix, relx and systools have a boot script find the libraries.
const LIBRARY_VARIABLES: [&str; 3] = ["RELEASE_LIB", "SYSTEM_LIB_DIR", "ERTS_LIB_DIR"];
const MOST_QUOTED_LINES: usize = 12;

pub struct Erl {
    program: PathBuf,
    release: Option<Release>,
    pub variables: Vec<(&'static str, String)>,
}

/// A folder with `erts-*`, `lib` and `releases`, whose `erl` has no default boot script.
struct Release {
    root: PathBuf,
    /// Without its extension.
    boot: PathBuf,
}

impl Erl {
    pub fn on_path() -> Option<Self> {
        which::which("erl").ok().map(Self::at)
    }

    /// In a slim container there is none on `PATH`, but the node itself runs one.
    pub fn for_nodes(names: &[String]) -> Option<Self> {
        Self::on_path().or_else(|| {
            let root = env::var_os("RELEASE_ROOT").map(PathBuf::from);
            let in_releases = root.into_iter().flat_map(|root| erts_programs(&root));
            let beside_emulators = emulators(names).map(|beam| beam.with_file_name("erl"));
            beside_emulators.chain(in_releases).find(|erl| erl.is_file()).map(Self::at)
        })
    }

    pub fn at(program: PathBuf) -> Self {
        let (real_path, release) = Release::of(&program).unzip();
        // A release's script finds the release from the path that it is called by.
        Self { program: real_path.unwrap_or(program), release, variables: Vec::new() }
    }

    /// Calls the module's `start/1`, from the `erlang` folder of the bundle or of an installation.
    pub fn run(&self, folder: &Path, module: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(FLAGS.split_whitespace()).arg("-boot");
        match &self.release {
            None => _ = command.arg("no_dot_erlang"),
            Some(Release { root, boot }) => {
                command.arg(boot);
                for variable in LIBRARY_VARIABLES {
                    command.args(["-boot_var", variable]).arg(root.join("lib"));
                }
            }
        }
        command.arg("-vmscope").arg(folder).args([module, "-eval", START]);
        command.envs(self.variables.iter().cloned());
        // A crash dump would hold the cookie.
        command.env("ERL_CRASH_DUMP_SECONDS", "0").env_remove("VMSCOPE_BEAM_LAUNCH");
        command
    }

    /// The one that its release was built with.
    pub fn cookie(&self) -> Option<OsString> {
        let text = fs::read_to_string(self.release.as_ref()?.root.join("releases/COOKIE")).ok()?;
        Some(text.trim().into())
    }
}

impl fmt::Display for Erl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.program.display().fmt(formatter)
    }
}

impl Release {
    /// With the real path of its `erl`.
    fn of(erl: &Path) -> Option<(PathBuf, Self)> {
        let erl = erl.canonicalize().ok()?;
        let root = erl.ancestors().nth(3).filter(|root| erts_programs(root).contains(&erl))?;
        if root.join("bin/no_dot_erlang.boot").is_file() {
            return None;
        }
        let versions = fs::read_to_string(root.join("releases/start_erl.data")).ok()?;
        let scripts = root.join("releases").join(versions.split_whitespace().nth(1)?);
        let has = |name: &&str| scripts.join(format!("{name}.boot")).is_file();
        let boot = scripts.join(["no_dot_erlang", "start_clean"].into_iter().find(has)?);
        let release = Self { root: root.into(), boot };
        Some((erl, release))
    }
}

fn erts_programs(root: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let erts = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("erts-"));
    erts.map(|entry| entry.path().join("bin/erl")).collect()
}

/// The executables of the nodes with these names that run here. Another user's are left out:
/// anyone can start a process with such a name, and its `erl` would be run as this user.
fn emulators(names: &[String]) -> impl Iterator<Item = PathBuf> {
    let before_host = |name: &str| name.split('@').next().map(str::to_owned);
    let is_named = move |words: &[&str]| {
        ["-sname", "-name"].contains(&words[0])
            && names.iter().any(|name| before_host(name) == before_host(words[1]))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let process = entry.path();
        let command = fs::read_to_string(process.join("cmdline")).ok()?;
        let is_node = command.split('\0').collect::<Vec<_>>().windows(2).any(is_named);
        let is_own = owner(process.metadata()) == owner(fs::metadata("/proc/self"));
        fs::read_link(process.join("exe")).ok().filter(|_| is_node && is_own)
    })
}

/// The start of what an `erl` has printed, as the end of a message.
pub fn quotation(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(printed);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let quoted: String = lines.take(MOST_QUOTED_LINES).map(|line| format!("\n  {line}")).collect();
    if quoted.is_empty() { quoted } else { format!(". It said:{quoted}") }
}
