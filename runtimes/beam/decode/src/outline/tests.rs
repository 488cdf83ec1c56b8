use super::*;

/// The comments at the end of a fixture each ask for a function, and give its lines.
fn check(file: &str, text: &str) {
    let outline = Outline::of(file, text);
    let questions = text.lines().filter_map(|line| line.split_once(" > ")).map(|(_, it)| it);
    let mut asked = 0;
    for question in questions {
        let [module, name, arity, lines] = question.split(" | ").collect::<Vec<_>>()[..] else {
            continue;
        };
        let found = outline.find(module, name, arity.parse().unwrap());
        let found = found.map_or("none".into(), |it| format!("{}-{}", it.first, it.last));
        assert_eq!(found, lines, "{question}");
        asked += 1;
    }
    assert!(asked > 3);
}

#[test]
fn erlang_functions_run_to_their_full_stop() {
    check("outline.erl", include_str!("../../fixtures/outline.erl"));
}

#[test]
fn elixir_functions_span_all_their_clauses() {
    check("outline.ex", include_str!("../../fixtures/outline.ex"));
}

#[test]
fn any_text_has_an_outline() {
    let text =
        [include_str!("../../fixtures/outline.erl"), include_str!("../../fixtures/outline.ex")]
            .concat();
    for (cut, _) in text.char_indices() {
        for file in ["cut.erl", "cut.ex"] {
            let lines = text[cut..].lines().count() as u32;
            assert!(Outline::of(file, &text[cut..]).0.iter().all(|it| it.lines.last <= lines));
        }
    }
}

#[test]
fn a_module_that_no_vm_could_load_is_not_copied_into_its_clauses() {
    for (length, module) in [(255, "A".repeat(255)), (256, "?".into())] {
        let text = format!("defmodule {} do\n  def f, do: 1\nend\n", "A".repeat(length));
        assert_eq!(Outline::of("long.ex", &text).0[0].module, module);
    }
}

#[test]
fn definitions_are_followed_only_so_far_in() {
    let text: String = (0..200).map(|depth| format!("{:depth$}def f do\n", "")).collect();
    assert_eq!(Outline::of("deep.ex", &text).0.len(), 81);
}
