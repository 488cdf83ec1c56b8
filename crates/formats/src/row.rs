//! The syntax of a row of collapsed stacks, which reading and writing must agree on.

/// Ruby prints objects as `#<Name>`, so those are frames.
pub fn is_comment(row: &str) -> bool {
    row.starts_with("//") || (row.starts_with('#') && !row.starts_with("#<"))
}

/// A weight in decimal digits, with or without a fraction and an exponent.
pub fn weight(word: &str) -> Option<f64> {
    let digits = word.strip_prefix('+').unwrap_or(word);
    let is_numeral = digits.starts_with(|first: char| first.is_ascii_digit() || first == '.');
    digits.parse().ok().filter(|_| is_numeral)
}

/// Where the blank is, if the text ends in a blank and what could be taken for a weight.
pub fn blank_before_number(text: &str) -> Option<usize> {
    if !text.ends_with(|last: char| last.is_ascii_digit() || last == '.') {
        return None;
    }
    let in_numeral = |byte: u8| byte.is_ascii_digit() || b".eE+-".contains(&byte);
    let blank = text.bytes().rposition(|byte| !in_numeral(byte))?;
    let is_blank = b" \t".contains(&text.as_bytes()[blank]);
    (is_blank && weight(&text[blank + 1..]).is_some()).then_some(blank)
}

/// The length of the first frame. The semicolon of Rust's `[T; N]` does not end it.
pub fn frame_length(stack: &str) -> usize {
    let bytes = stack.as_bytes();
    let (mut depth, mut counted) = (0usize, 0);
    for at in memchr::memchr_iter(b';', bytes) {
        if bytes.get(at + 1) != Some(&b' ') {
            return at;
        }
        for byte in &bytes[counted..at] {
            depth = (depth + usize::from(*byte == b'[')).saturating_sub(usize::from(*byte == b']'));
        }
        counted = at;
        if depth == 0 {
            return at;
        }
    }
    bytes.len()
}

/// Takes `name (file:line)` apart.
pub fn located(frame: &str) -> Option<(&str, &str, u32)> {
    let (rest, line) = frame.strip_suffix(')')?.rsplit_once(':')?;
    let line = line.parse().ok()?;
    // The file may have brackets of its own.
    let mut depth = 0;
    let opening = rest.bytes().rposition(|byte| {
        depth += i64::from(byte == b')') - i64::from(byte == b'(');
        depth < 0
    })?;
    Some((rest[..opening].strip_suffix(' ')?, &rest[opening + 1..], line))
}
