use std::io::{self, Read};

use crate::*;

#[test]
fn the_deepest_stack_is_written_in_every_format() {
    let row = format!("{}f 1\n", "f;".repeat(99_999));
    let profile = read(&row);
    assert_eq!(stacks(&read(export(&profile, "pprof").unwrap())), row);
    for format in ["speedscope", "callgrind"] {
        assert!(!export(&profile, format).unwrap().is_empty());
    }
    assert!(refusal(format!("f;{row}")).contains("100,000 frames"));
}

#[test]
fn input_without_end_is_refused() {
    let refusal = |input: &mut dyn Read| import(input, "file").unwrap_err().to_string();
    assert!(refusal(&mut io::repeat(b'a')).contains("16 MiB in one line"));
    assert!(refusal(&mut b"\x0a\x02\x08\x01".chain(io::repeat(0))).contains("256 MiB"));
}
