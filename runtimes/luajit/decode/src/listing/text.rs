//! Numbers and strings, as LuaJIT prints them.

use std::fmt::Write;

/// C's `%.14g`.
pub fn number_text(number: f64) -> String {
    const DIGITS: i32 = 14;
    if !number.is_finite() {
        return if number.is_nan() { "nan".into() } else { number.to_string() };
    }
    if number.fract() == 0.0 && number.abs() < 1e14 && number != 0.0 {
        return (number as i64).to_string();
    }
    let trimmed = |digits: &str| match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => digits.to_owned(),
    };
    let scientific = format!("{number:.*e}", DIGITS as usize - 1);
    let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    match exponent.parse().unwrap_or(0) {
        exponent @ -4..DIGITS => trimmed(&format!("{number:.*}", (DIGITS - 1 - exponent) as usize)),
        exponent => format!("{}e{exponent:+03}", trimmed(digits)),
    }
}

/// C's `%a`, for a number so small that it is really an address.
pub fn tiny_number_text(number: f64) -> String {
    let bits = number.to_bits();
    let shift = bits.leading_zeros().saturating_sub(11);
    let fraction = format!("{:013x}", bits << shift & ((1 << 52) - 1));
    let fraction = fraction.trim_end_matches('0');
    format!("0x1{}{fraction}p-{}", if fraction.is_empty() { "" } else { "." }, 1022 + shift)
}

/// In quotes, with control characters escaped. A string longer than `most` is cut, and marked by `~`.
pub fn quoted(text: &[u8], whole_length: u32, most: usize) -> String {
    let mut escaped = Vec::with_capacity(text.len());
    for byte in text {
        match byte {
            b'\n' => escaped.extend(b"\\n"),
            b'\r' => escaped.extend(b"\\r"),
            b'\t' => escaped.extend(b"\\t"),
            _ if byte.is_ascii_control() => escaped.extend(format!("\\{byte:03}").bytes()),
            _ => escaped.push(*byte),
        }
    }
    let cut = whole_length as usize > most;
    escaped.truncate(if cut { most } else { usize::MAX });
    let mut quoted = String::with_capacity(escaped.len() + 3);
    quoted.push('"');
    for piece in escaped.utf8_chunks() {
        quoted += piece.valid();
        piece.invalid().iter().for_each(|byte| _ = write!(quoted, "\\{byte:03}"));
    }
    quoted + if cut { "\"~" } else { "\"" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_in_c() {
        let texts =
            [0.0, -0.0, 0.1, 1e14, 1e-5, 123456.789, 2f64.powi(53), -1.0 / 3.0, f64::INFINITY]
                .map(number_text);
        let expected = [
            "0",
            "-0",
            "0.1",
            "1e+14",
            "1e-05",
            "123456.789",
            "9.007199254741e+15",
            "-0.33333333333333",
            "inf",
        ];
        assert_eq!(texts, expected);
        assert_eq!(
            [1, 3 << 40].map(|bits| tiny_number_text(f64::from_bits(bits))),
            ["0x1p-1074", "0x1.8p-1033"]
        );
    }

    #[test]
    fn strings_are_escaped_and_cut() {
        assert_eq!(quoted(b"a\n\x1b\xff", 4, 20), r#""a\n\027\255""#);
        assert_eq!(quoted("añb".as_bytes(), 4, 2), r#""a\195"~"#);
    }
}
