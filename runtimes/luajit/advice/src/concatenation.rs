//! Strings that grow by `s = s .. piece`.

use vmscope_model::*;

use super::loops::operand;
use super::survey::{NOTABLE, Spot, Survey, group};

/// Copying has to be a good part of the stake, or the garbage may well be somebody else's.
const LEAST_COPYING: f64 = 0.2;

pub fn findings(survey: &Survey<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (place, mut stake) in group(survey.open(), |spot| append_at(survey, spot)) {
        if survey.share(stake.time()) < LEAST_COPYING * NOTABLE {
            break;
        }
        // The collector runs wherever the loop next checks for it.
        let around = survey.loops.around(place).next();
        let is_nearby = |spot: &&Spot| {
            let is_inside = spot.place().is_some_and(|it| match (&around, it.pc) {
                (Some(around), Some(_)) => around.contains(it),
                _ => it.function == place.function,
            });
            spot.state() == State::Gc && is_inside && append_at(survey, spot).is_none()
        };
        let copying = stake.time();
        stake.0.extend(survey.open().filter(is_nearby));
        if copying.share_of(stake.time()) < LEAST_COPYING {
            continue;
        }
        let Some(found) = survey.explain_at(survey.source(place), &mut stake, NOTABLE) else {
            continue;
        };
        let name = survey.name(place.function);
        let seen = "The result of `..` replaces one of its own operands.".into();
        findings.push(Finding {
            rule: "string-append",
            title: format!("`{name}` builds a string by repeated concatenation"),
            evidence: [vec![seen], found.evidence].concat(),
            advice: "Each step copies the whole string so far and leaves the old one as garbage, \
                     so the time grows with the square of the length. Append to a buffer \
                     (`require(\"string.buffer\").new()`, then `:put(piece)` and `:tostring()`), \
                     or gather the pieces in a table and call table.concat once."
                .into(),
            ..found
        });
    }
    findings
}

/// The appending `CAT` that a sample was taken in.
fn append_at(survey: &Survey<'_>, spot: &Spot) -> Option<Place> {
    let place =
        spot.place().filter(|_| spot.callee.is_none() && spot.state() != State::Compiling)?;
    (survey.opcode(place) == "CAT" && appends(survey, place).is_some()).then_some(place)
}

/// Whether the result goes back to where one of the operands came from.
fn appends(survey: &Survey<'_>, place: Place) -> Option<()> {
    let code = &survey.profile.functions[place.function].code;
    let at = code.iter().position(|it| Some(it.pc) == place.pc)?;
    let [result, first, last] = [0, 1, 2].map(|position| operand(&code[at], position));
    let (result, first, last) = (result?, first?, last?);
    // Operands are put in their slots in order, so the statement starts with a load of the first.
    let loads = |slot: u32| code[..at].iter().rev().find(|it| operand(it, 0) == Some(slot));
    let mut sources = [first, last].into_iter().filter_map(loads);
    let appends = if result < first {
        // A local that is declared inside the loop starts afresh in each iteration.
        survey.loops.around(place).any(|around| result < around.first_slot)
            && sources.any(|load| load.opcode == "MOV" && operand(load, 1) == Some(result))
    } else {
        let store = code.get(at + 1)?;
        sources.any(|load| match (load.opcode.as_str(), store.opcode.as_str()) {
            ("UGET", "USETV") => operand(load, 1) == operand(store, 0),
            ("GGET", "GSET") => operand(load, 1) == operand(store, 1),
            ("TGETS", "TSETS") | ("TGETB", "TSETB") | ("TGETV", "TSETV") => {
                let is_local = operand(load, 1).is_some_and(|table| table < first);
                operand(load, 2) == operand(store, 2)
                    && (!is_local || operand(load, 1) == operand(store, 1))
            }
            _ => false,
        })
    };
    appends.then_some(())
}
