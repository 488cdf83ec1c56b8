//! Goes by indentation, which `mix format` and habit keep true.

use vmscope_model::Lines;

use super::{Clause, blank_out, count_arguments};

/// A head that is longer than this is not read to its end.
const HEAD_LINES: usize = 32;
/// The VM's limit on an atom. Every clause has a copy of its module's name.
const LONGEST_MODULE: usize = 255;
/// A line is read once for each definition around it, so those further in than this are left out.
const DEEPEST_INDENTATION: usize = 80;

pub fn clauses(text: &str) -> Vec<Clause> {
    let code = blank_out(text, '#', '?');
    let lines: Vec<&str> = code.lines().collect();
    let mut found = Vec::new();
    // The modules around the current line, each with the line that it ends on.
    let mut modules: Vec<(String, usize)> = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        if indentation(line) > DEEPEST_INDENTATION {
            continue;
        }
        modules.retain(|&(_, last)| last >= at);
        let outer = modules.last().map(|(name, _)| name.as_str());
        let mut words = line.split([' ', ',', '(']).filter(|word| !word.is_empty());
        match (words.next(), words.next()) {
            (Some("defmodule"), Some(name)) => {
                let name = outer.map_or(name.into(), |outer| format!("{outer}.{name}"));
                modules.push((name, last_line(&lines, at)));
            }
            (Some("defimpl"), Some(protocol)) => {
                let target = words.skip_while(|&word| word != "for:").nth(1).or(outer);
                let name = format!("{protocol}.{}", target.unwrap_or_default());
                modules.push((name, last_line(&lines, at)));
            }
            (Some("def" | "defp" | "defdelegate"), Some(name)) => {
                let head = lines[at..lines.len().min(at + HEAD_LINES)].concat();
                let arguments = head
                    .split_once(&format!(" {name}("))
                    .filter(|(before, _)| before.len() < line.len());
                let (most, defaults) = arguments.map_or((0, 0), |(_, rest)| count_arguments(rest));
                found.push(Clause {
                    module: outer.unwrap_or_default().into(),
                    name: name.into(),
                    arities: most.saturating_sub(defaults)..=most,
                    lines: Lines { first: at as u32 + 1, last: last_line(&lines, at) as u32 + 1 },
                });
            }
            _ => {}
        }
        if let Some((name, _)) = modules.last_mut().filter(|(name, _)| name.len() > LONGEST_MODULE)
        {
            *name = "?".into();
        }
    }
    found
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The end of what starts on this line: its `end`, or the last line that is indented under it.
fn last_line(lines: &[&str], start: usize) -> usize {
    let mut last = start;
    for (at, line) in lines.iter().enumerate().skip(start + 1) {
        let word = line.split_whitespace().next().unwrap_or_default();
        // The lines of a long string start at the margin once they are blanked out.
        let is_inside = indentation(line) > indentation(lines[start]) || line.starts_with('_');
        match word {
            "" => {}
            _ if is_inside => last = at,
            _ if indentation(line) < indentation(lines[start]) => break,
            "end" => return at,
            "rescue" | "catch" | "else" | "after" | ")" => last = at,
            _ => break,
        }
    }
    last
}
