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

#[test]
fn distinct_names_have_a_limit_far_below_that_on_text() {
    // A row with a blank reads as prose, and is kept aside with its frame, so it counts twice.
    let name = "f".repeat(15 << 20);
    let file: String = (0..6).map(|at| format!("{at}{name} 1\n{at} {name} 1\n")).collect();
    assert!(refusal(file).contains("256 MiB of distinct names"));
}

fn field(tag: u8, content: &[u8]) -> Vec<u8> {
    let mut field = vec![tag << 3 | 2];
    prost::encoding::encode_varint(content.len() as u64, &mut field);
    [&field, content].concat()
}

/// A stack of 99,001 frames for each of `roots`, which are locations from 2 to 127. The first
/// sample's thread has no name, which only building the profile would find.
fn deep_pprof(roots: impl Iterator<Item = u8>) -> Vec<u8> {
    let mut fields = vec![field(1, &[8, 0]), field(6, b""), field(6, b"thread"), field(5, &[8, 1])];
    fields.push(field(2, &[vec![16, 1], field(3, &[8, 1, 16, 99])].concat()));
    fields.push(field(4, &[vec![8, 1], field(4, &[8, 1]).repeat(1000)].concat()));
    fields.extend((2..128).map(|id| field(4, &[8, id, 24, id])));
    let stack = |root| field(1, &[&[1; 99][..], &[root]].concat());
    fields.extend(roots.map(|root| field(2, &[stack(root), vec![16, 1]].concat())));
    fields.concat()
}

#[test]
fn pprofs_stacks_are_counted_before_any_is_built() {
    assert!(refusal(deep_pprof(2..128)).contains("10 million distinct stacks"));
    assert!(refusal(deep_pprof([2; 126].into_iter())).contains("string 99 is missing"));
}

#[test]
fn copies_of_one_long_name_count_as_pprofs_size() {
    let start = [field(1, &[8, 0]), field(6, b""), field(6, &vec![b'a'; 3 << 20])].concat();
    for (tag, name) in [(1, [8, 1]), (5, [16, 1])] {
        let file = [start.as_slice(), &field(tag, &name).repeat(100)].concat();
        assert!(refusal(file).contains("256 MiB"));
    }
}
