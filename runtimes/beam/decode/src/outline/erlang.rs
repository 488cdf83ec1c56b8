use vmscope_model::Lines;

use super::{Clause, blank_out, count_arguments};

/// One for each function, which runs from its name to its full stop.
pub fn clauses(text: &str) -> Vec<Clause> {
    let code = blank_out(text, '%', '$');
    let mut found = Vec::new();
    let mut form: Option<(u32, &str, String)> = None;
    for (number, (line, written)) in (1..).zip(code.lines().zip(text.lines())) {
        if line.trim().is_empty() || line.starts_with("#!") {
            continue;
        }
        let (first, head, body) = form.get_or_insert((number, written, String::new()));
        body.push_str(line);
        if line.trim_end().ends_with('.') {
            found.extend(function(head, body, Lines { first: *first, last: number }));
            form = None;
        }
    }
    found
}

fn function(first_line: &str, code: &str, lines: Lines) -> Option<Clause> {
    let (head, arguments) = code.split_once('(')?;
    // A quoted name has been blanked out of the code, one character for each.
    let name: String = first_line.chars().take(head.chars().count()).collect();
    let name = Some(name.trim())
        .filter(|it| it.starts_with(|it: char| it.is_lowercase() || it == '\''))?;
    let (arity, _) = count_arguments(arguments);
    let name = name.trim_matches('\'').into();
    Some(Clause { module: String::new(), name, arities: arity..=arity, lines })
}
