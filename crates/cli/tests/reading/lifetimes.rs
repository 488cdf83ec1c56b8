//! How long the decoder knows code whose process has ended.

use vmscope_collect::{Definition, JournalId, JournalOrigin, Runtime};
use vmscope_journal::Settings;
use vmscope_model::{Builder, Fact, FunctionKind, Run};

use crate::journals::{journal_of, lua_program};

#[test]
fn code_is_one_function_for_as_long_as_a_period_has_had_it_alive() {
    let records = journal_of(&lua_program(), "-q", Settings::default());
    let mut decoder = vmscope_luajit::LuaJit.decoder().unwrap();
    let mut out = Builder::new(Run::default());
    // A process runs the program in each turn. A period may begin before its end, or after.
    let turns = [(false, false), (true, false), (false, true), (false, false)];
    let mut defined = Vec::<Vec<Definition>>::new();
    for (journal, (is_cut_while_alive, is_cut_when_dead)) in (0..).map(JournalId).zip(turns) {
        decoder.open(journal, JournalOrigin::default());
        for (kind, bytes) in &records {
            decoder.record(journal, *kind, bytes, &mut out).unwrap();
        }
        is_cut_while_alive.then(|| decoder.begin_period());
        decoder.close(journal, &mut out);
        if is_cut_when_dead {
            decoder.begin_period();
            assert!(decoder.held().unwrap().iter().all(|id| !defined[0].contains(id)));
        }
        let with_code = out.take().into_iter().filter_map(|fact| match fact {
            Fact::Function(id, it) if it.kind == FunctionKind::Script && it.lines.is_some() => {
                Some(id.into())
            }
            _ => None,
        });
        defined.push(with_code.collect());
    }
    let all = defined[0].len();
    assert!(all > 0);
    assert_eq!(Vec::from_iter(defined.iter().map(Vec::len)), [all, 0, 0, all]);
}
