use std::collections::BTreeMap;
use std::process::Command;

use vmscope_testkit::stdout;

use super::{lines, pages, read};
use crate::support::VMSCOPE;

/// The long options in a text.
fn options(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| !it.is_ascii_lowercase() && it != '-');
    words.filter(|word| word.starts_with("--") && !word.ends_with('-'))
}

/// Each verb's help.
fn verbs() -> BTreeMap<String, String> {
    let help = |verb: &[&str]| stdout(Command::new(VMSCOPE).arg("help").args(verb));
    let overview = help(&[]);
    let rows = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = rows.map_while(|row| row.split_whitespace().next()).filter(|name| *name != "help");
    names.map(|name| (name.into(), help(&[name]))).collect()
}

#[test]
fn every_verb_and_option_is_in_the_manual() {
    let manual: String = pages().iter().map(read).collect();
    for (verb, help) in verbs() {
        assert!(manual.contains(&format!("vmscope {verb}")), "{verb}");
        for option in options(&help).filter(|option| *option != "--help") {
            assert!(options(&manual).any(|it| it == option), "{verb} {option}");
        }
    }
}

#[test]
fn every_option_in_a_command_of_the_manual_is_one_of_its_verb() {
    let (verbs, mut checked) = (verbs(), 0);
    for page in pages() {
        let text = read(&page);
        for command in lines(&text).flat_map(|(_, line)| line.split("vmscope ").skip(1)) {
            let Some(help) = command.split(' ').next().and_then(|verb| verbs.get(verb)) else {
                continue;
            };
            let ends = ["`", " -- ", " #", " | ", " && "].iter().filter_map(|it| command.find(it));
            for option in options(&command[..ends.min().unwrap_or(command.len())]) {
                assert!(options(help).any(|it| it == option), "{}: {command}", page.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 30, "{checked}");
}
