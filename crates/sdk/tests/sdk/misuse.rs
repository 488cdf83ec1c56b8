use vmscope_sdk::{Error, Instruction};

use super::*;

#[test]
fn misuse_is_reported_and_spoils_nothing_else() {
    let (other, [_, foreign]) = profiler(Level::Counts, ["a", "b"]);
    let foreign_cost = other.define_cost("gas", "gas").unwrap();
    let (profiler, [main]) = profiler(Level::Full, ["main"]);
    let mut recorder = profiler.recorder("main");
    recorder.step(0, PLAIN);
    assert!(matches!(recorder.take_error(), Some(Error::OutsideFunction)));
    recorder.leave();
    assert!(matches!(recorder.take_error(), Some(Error::ReturnWithoutCall)));
    recorder.enter(foreign);
    assert!(matches!(recorder.take_error(), Some(Error::UnknownFunction(1))));
    recorder.enter(main);
    recorder.step(0, PLAIN);
    recorder.step(1, 99);
    assert!(matches!(recorder.take_error(), Some(Error::UnknownOpcode(99))));
    recorder.step(u32::MAX, PLAIN);
    assert!(matches!(recorder.take_error(), Some(Error::PcTooLarge(_))));
    recorder.charge(foreign_cost, 1);
    assert!(matches!(recorder.take_error(), Some(Error::UnknownCost(0))));
    recorder.step(1, PLAIN);
    drop(recorder);
    let (profile, found) = saved(&profiler);
    assert_eq!((warnings(&profile), found.summary.instructions), (vec!["sdk-misuse"], 2));
}

#[test]
fn definitions_that_make_no_sense_are_refused() {
    let (profiler, []) = profiler(Level::Counts, []);
    let listed = |pcs: [u32; 2], opcode| {
        let function = Function::new("f").listing(pcs.map(|pc| Instruction::new(pc, opcode)));
        profiler.define_function(function).unwrap_err().to_string()
    };
    assert_eq!(listed([3, 3], PLAIN), "the listing of f has pc 3 twice");
    assert_eq!(listed([0, 1], 99), "opcode 99 is not defined");
    assert!(profiler.define_function(Function::new("f").known_loop(0, 9, 5)).is_err());
    assert!(profiler.define_opcode(PLAIN, Opcode::new("OTHER")).is_err());
    assert!(profiler.define_cost("time", "s").is_err());
    let error = profiler.save("/no/such/folder/test.vmscope").unwrap_err();
    assert!(error.to_string().starts_with("cannot write /no/such/folder/test.vmscope: "));
}

#[test]
fn saving_before_a_flush_says_what_is_missing() {
    let (profiler, [main]) = profiler(Level::Counts, ["main"]);
    let mut recorder = profiler.recorder("main");
    recorder.enter(main);
    for round in 1..=2 {
        (0..1000).for_each(|_| recorder.step(0, PLAIN));
        assert_eq!(warnings(&saved(&profiler).0), ["recorder-not-flushed"]);
        recorder.flush();
        let (profile, found) = saved(&profiler);
        assert_eq!((warnings(&profile), found.summary.instructions), (vec![], round * 1000));
    }
}
