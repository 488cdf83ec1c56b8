//! Work on strings that could be left undone.

use vmscope_advice::range;
use vmscope_luajit_decode::activities::BACKTRACKING;
use vmscope_model::*;

use crate::flow::{Use, is_call, use_of};
use crate::survey::{LARGE, NOTABLE, Spot, Stake, Survey, allocates, group, is_script, per_line};

pub fn backtracking(survey: &Survey<'_>) -> Vec<Finding> {
    let finding = |place: SourcePlace, stake: Stake<'_>| {
        let size = stake.size().map_or(String::new(), |size| format!(" of {} bytes", range(size)));
        let found = survey.explain(stake, NOTABLE)?;
        let seen = format!(
            "Matched again by vmscope, on texts{size} from the run, it took over 20 steps a byte."
        );
        Some(Finding {
            rule: "pattern-backtracking",
            title: format!("A pattern in `{}` backtracks over its text", survey.name(place.function)),
            evidence: [found.evidence, vec![seen]].concat(),
            advice: "After a failure, each repetition tries every other length, and a pattern without ^ \
                     every other start, so the time grows with the square of the length. Anchor it with \
                     ^, give each repetition a class that the next item cannot match, or work in two \
                     steps. To trim: `local first = s:find(\"%S\")`, then `first and s:match(\".*%S\", first)`."
                .into(),
            ..found
        })
    };
    per_line(survey.open().filter(|spot| spot.does(BACKTRACKING)), &finding)
}

/// Whether a call gives all that follows a position, as `s:sub(i)` and `s:match("\n(.*)")` do.
fn takes_rest(survey: &Survey<'_>, frame: Frame, builtin: &str) -> Option<bool> {
    let name = builtin.trim_start_matches("string.");
    let call = survey.calls(frame).find(|it| it.callee.is_empty() || it.callee.ends_with(name))?;
    if builtin == "string.sub" {
        let is_end = |it: &Instruction| it.opcode == "LEN" || it.operands.ends_with(" -1");
        return Some(call.arguments.len() == 2 || call.argument(2).is_some_and(is_end));
    }
    let pattern = call.argument(1)?.comment.trim_end_matches(['"', '$']);
    Some(pattern.ends_with("(.*)") || pattern.ends_with("(.+)"))
}

pub fn rest_of_string(survey: &Survey<'_>) -> Vec<Finding> {
    /// A shorter copy takes about as long as the call.
    const LEAST_BYTES: u64 = 1024;
    let copies = survey
        .open()
        .filter(|spot| ["string.sub", "string.match"].contains(&survey.callee_name(spot)));
    let finding = |(frame, stake): (Frame, Stake<'_>)| {
        let size = stake.size().filter(|size| size.least() >= LEAST_BYTES)?;
        takes_rest(survey, frame, survey.callee_name(stake.0[0]))?.then_some(())?;
        let found = survey.explain(survey.with_garbage(stake), NOTABLE)?;
        Some(Finding {
            rule: "string-rest",
            title: format!("`{}` copies the rest of a long string at each step", survey.name(frame.function)),
            evidence: [found.evidence, vec![format!("The string has {} bytes.", range(size))]].concat(),
            advice: "A substring is a copy, so cutting off the front takes time in proportion to what is \
                     left, and the whole pass its square. Keep the string as it is, with a position, and \
                     give that to `find`, `match`, `byte` and `sub`."
                .into(),
            ..found
        })
    };
    group(copies, |spot| spot.frame).into_iter().filter_map(finding).collect()
}

/// Whether the string that a sample builds is used for nothing but a key, here or in a caller.
fn builds_key(survey: &Survey<'_>, spot: &Spot) -> bool {
    const BUILDERS: [&str; 3] = ["string.format", "table.concat", "tostring"];
    let is_builder = BUILDERS.contains(&survey.callee_name(spot));
    if !is_builder && (spot.callee.is_some() || !allocates(spot)) {
        return false;
    }
    let own = survey.frames(spot).filter(|frame| is_script(survey.profile, frame.function));
    let mut uses = own.enumerate().map(|(depth, frame)| {
        let code = &survey.profile.functions[frame.function].code;
        let makes = |at: &usize| {
            if depth > 0 || is_builder { is_call(&code[*at]) } else { code[*at].opcode == "CAT" }
        };
        survey.positions(frame).find(makes).map(|at| use_of(code, at))
    });
    uses.find(|it| *it != Some(Use::Returned)) == Some(Some(Use::Key))
}

pub fn string_key(survey: &Survey<'_>) -> Option<Finding> {
    let stake = survey.open().filter(|spot| builds_key(survey, spot)).collect();
    let found = survey.explain(survey.with_garbage(stake), LARGE)?;
    Some(Finding {
        rule: "string-key",
        title: format!(
            "`{}` builds strings only to use them as keys",
            survey.name(found.place?.function)
        ),
        advice:
            "Each one is formatted, hashed and looked up among all strings before the table is. \
             Make one number of the parts, as in `y * width + x`, or nest tables, as in \
             `cells[y][x]`, or build the key once and keep it."
                .into(),
        ..found
    })
}
