//! Which lines of a source each function spans. A function that a macro writes is not found.

mod elixir;
mod erlang;

use std::ops::RangeInclusive;

use vmscope_model::Lines;

use crate::names;

#[derive(Default)]
pub struct Outline(Vec<Clause>);

struct Clause {
    /// Empty where the file is one module.
    module: String,
    name: String,
    /// More than one, for a function with default arguments.
    arities: RangeInclusive<usize>,
    lines: Lines,
}

impl Outline {
    pub fn of(file: &str, text: &str) -> Self {
        match file.ends_with(".ex") || file.ends_with(".exs") {
            true => Self(elixir::clauses(text)),
            false => Self(erlang::clauses(text)),
        }
    }

    pub fn find(&self, module: &str, name: &str, arity: u8) -> Option<Lines> {
        let clauses = self.0.iter().filter(|clause| {
            clause.name == name
                && clause.arities.contains(&arity.into())
                && (clause.module.is_empty() || clause.module == names::alias(module))
        });
        clauses.map(|clause| clause.lines).reduce(|all, next| Lines { last: next.last, ..all })
    }
}

/// Counts the arguments in the code that follows an opening bracket, and those with a default.
fn count_arguments(code: &str) -> (usize, usize) {
    let code = code.replace("<<", "(").replace(">>", ")");
    let (mut depth, mut commas, mut backslashes) = (0, 0, 0);
    for character in code.chars() {
        match character {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' if depth == 0 => break,
            ')' | ']' | '}' => depth -= 1,
            ',' if depth == 0 => commas += 1,
            '\\' if depth == 0 => backslashes += 1,
            _ => {}
        }
    }
    (commas + usize::from(!code.trim_start().starts_with(')')), backslashes / 2)
}

/// The text with comments removed, and with `_` for all that is quoted. Lines stay where they are.
fn blank_out(text: &str, comment: char, character_sign: char) -> String {
    let (mut code, mut rest) = (String::with_capacity(text.len()), text);
    let is_special = |byte: u8| [comment, character_sign, '"', '\''].contains(&char::from(byte));
    loop {
        let (plain, special) =
            rest.split_at(rest.bytes().position(is_special).unwrap_or(rest.len()));
        code.push_str(plain);
        rest = special;
        let Some(first) = rest.chars().next() else { break };
        let after = &rest[first.len_utf8()..];
        let follows_word = code.ends_with(|it: char| it.is_alphanumeric() || it == '_');
        let length = if first == comment {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
            continue;
        } else if first == character_sign && !follows_word {
            let taken = if after.starts_with('\\') { 2 } else { 1 };
            1 + after.chars().take(taken).map(char::len_utf8).sum::<usize>()
        } else if let Some(quote) =
            ["\"\"\"", "'''", "\"", "'"].into_iter().find(|it| rest.starts_with(it))
        {
            quoted_length(rest, quote)
        } else {
            code.push(first);
            rest = after;
            continue;
        };
        code.extend(rest[..length].chars().map(|it| if it == '\n' { it } else { '_' }));
        rest = &rest[length..];
    }
    code
}

fn quoted_length(text: &str, quote: &str) -> usize {
    let mut characters = text.char_indices().skip(quote.len());
    while let Some((at, character)) = characters.next() {
        if text[at..].starts_with(quote) {
            return at + quote.len();
        } else if character == '\\' {
            characters.next();
        }
    }
    text.len()
}

#[cfg(test)]
mod tests;
