//! The BEAM's settings: flags of the emulator, each with its value.

use vmscope_collect::{Keep, Launch, Tuner, program_name, shell_line};
use vmscope_model::Process;

/// Its flags come after the command's own, and the last of two counts.
const VARIABLE: &str = "ERL_ZFLAGS";
const NO_SPINNING: &[&str] = &["+sbwt none", "+sbwtdcpu none", "+sbwtdio none"];
const USUAL: &[&[&str]] =
    &[NO_SPINNING, &["+hms 10958"], &["+hmbs 1000000"], &["+hmqd off_heap"], &["+S 1"]];

pub struct BeamTuner;

fn with_inherited(settings: &[String]) -> String {
    let inherited = std::env::var(VARIABLE).ok().filter(|flags| !flags.is_empty());
    Vec::from_iter(inherited.iter().chain(settings).map(String::as_str)).join(" ")
}

impl Tuner for BeamTuner {
    fn usual(&self, process: &Process) -> Vec<Vec<String>> {
        let spins = process.setting("busy wait") != Some("none");
        let usual = USUAL.iter().filter(|flags| spins || **flags != NO_SPINNING);
        usual.map(|flags| flags.iter().map(|flag| flag.to_string()).collect()).collect()
    }

    fn apply(&self, settings: &[String], launch: &mut Launch<'_>) {
        launch.set(VARIABLE, with_inherited(settings));
    }

    fn keep(&self, settings: &[String], command: &[String], process: &Process) -> Keep {
        let flags = settings.join(" ");
        let is_release = (process.command.windows(2))
            .any(|pair| pair[0] == "-boot" && pair[1].contains("/releases/"));
        let inserted = |at: usize, words: Vec<String>| {
            shell_line(command[..at].iter().chain(&words).chain(&command[at..]))
        };
        let line = match program_name(command) {
            "erl" => {
                let end = command.iter().position(|word| word == "-extra" || word == "--");
                inserted(end.unwrap_or(command.len()), flags.split(' ').map(Into::into).collect())
            }
            "elixir" | "iex" if command.iter().all(|word| word != "--erl") => {
                inserted(1, vec!["--erl".into(), flags])
            }
            _ if is_release => {
                let place =
                    "Add this to the end of the release's vm.args, or of rel/vm.args.eex in Elixir";
                return Keep { line: flags, place };
            }
            _ => {
                let value = shell_line([&with_inherited(settings)]);
                format!("{VARIABLE}={value} {}", shell_line(command))
            }
        };
        Keep { line, place: "Run it as" }
    }
}

#[test]
fn each_way_to_start_a_node_has_its_own_line() {
    let words = |text: &str| Vec::from_iter(text.split(' ').map(String::from));
    let line = |command: &str, own: &str| {
        let (host, pid, version, settings, ended) = Default::default();
        let (runtime, own) = ("beam".into(), words(own));
        let process = Process { host, pid, runtime, version, command: own, settings, ended };
        BeamTuner.keep(&["+hms 999".into()], &words(command), &process).line
    };
    assert_eq!(line("erl -s job -extra a", "beam.smp"), "erl -s job +hms 999 -extra a");
    assert_eq!(line("elixir job.exs", "beam.smp"), "elixir --erl '+hms 999' job.exs");
    assert_eq!(line("bin/shop eval x", "beam.smp -boot /shop/releases/1/start"), "+hms 999");
    assert!(line("mix test", "beam.smp").ends_with("+hms 999' mix test"));
}
