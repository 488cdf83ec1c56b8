//! What `vmscope tune` needs to know about a VM. Settings are spelled as findings carry them.

use vmscope_model::Process;

use crate::Launch;

pub trait Tuner: Sync {
    /// The candidates that are worth a try in such a process, whatever its findings.
    fn usual(&self, process: &Process) -> Vec<Vec<String>>;

    /// Whether two settings of different names can both have an effect.
    fn go_together(&self, _a: &str, _b: &str) -> bool {
        true
    }

    /// Gives them to every such VM that the command starts, and records nothing. The plain run has
    /// none, and must go the same way.
    fn apply(&self, settings: &[String], launch: &mut Launch<'_>);

    /// For a process that the user's `command` started.
    fn keep(&self, settings: &[String], command: &[String], process: &Process) -> Keep;
}

/// How to keep settings for good.
pub struct Keep {
    pub line: String,
    /// Where the line goes, as a sentence without its end.
    pub place: &'static str,
}

/// `maxtrace` of `maxtrace=8000`, and `+sbwt` of `+sbwt none`.
pub fn setting_name(setting: &str) -> &str {
    setting.split(['=', ' ']).next().unwrap_or_default()
}

/// A command's program, without its folder. nginx's title gives `nginx`.
pub fn program_name(command: &[String]) -> &str {
    let first = command.first().map_or("", |word| word.split(": ").next().unwrap_or_default());
    first.rsplit('/').next().unwrap_or_default().trim_end_matches(':')
}

/// Words for a shell.
pub fn shell_line<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "+-./:=@_,".contains(it);
    let quoted = |word: &'a String| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => shlex::try_quote(word).unwrap_or_default(),
    };
    Vec::from_iter(words.into_iter().map(quoted)).join(" ")
}
