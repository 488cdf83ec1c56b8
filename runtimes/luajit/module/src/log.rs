//! A finished recording as the data that `jit.loom` builds its tables from.

use std::collections::{BTreeMap, HashMap};

use vmscope_luajit_decode::listing::{Processor, jdump};
use vmscope_model::*;

use crate::session::Finished;
use crate::value::Value;

struct Log<'a> {
    profile: &'a Profile,
    /// The place of each function in the caller's array.
    live: HashMap<FunctionId, i32>,
}

pub fn log(profile: &Profile, finished: &Finished) -> Value {
    // The first of several with equal code stands for them all.
    let live = finished
        .functions
        .iter()
        .enumerate()
        .rev()
        .filter_map(|(index, id)| Some(((*id)?, index as i32 + 1)));
    let log = Log { profile, live: live.collect() };
    let own = |thread| Some(thread) == finished.thread;
    let latest: BTreeMap<_, _> = profile
        .traces
        .values()
        .filter(|trace| own(trace.thread))
        .map(|trace| (trace.number, trace))
        .collect();
    let aborts = profile.aborts.values().filter(|abort| own(abort.thread));
    let texts =
        profile.sources.values().map(|source| source.text.clone().unwrap_or_default().into());
    Value::Record(vec![
        (c"traces", latest.into_values().map(|trace| log.trace(trace)).collect()),
        (c"aborts", aborts.map(|abort| log.abort(abort)).collect()),
        (
            c"functions",
            finished
                .functions
                .iter()
                .map(|id| id.map_or(Value::List(Vec::new()), |id| log.code(id)))
                .collect(),
        ),
        (c"sources", texts.collect()),
    ])
}

fn joined(lines: impl IntoIterator<Item = String>) -> Value {
    lines.into_iter().map(|line| line + "\n").collect::<String>().into()
}

impl Log<'_> {
    fn function(&self, id: FunctionId) -> Value {
        self.live.get(&id).map_or(Value::Nil, |index| Value::Live(*index))
    }

    /// A built-in has no pc, which loom gives as -1.
    fn place(&self, place: Place) -> Vec<Value> {
        vec![self.function(place.function), Value::Number(place.pc.map_or(-1.0, f64::from))]
    }

    fn code(&self, id: FunctionId) -> Value {
        let function = &self.profile.functions[id];
        let targets: std::collections::HashSet<_> =
            function.code.iter().filter_map(|instruction| instruction.target).collect();
        let row = |instruction: &Instruction| {
            let text = jdump::bytecode_line(
                instruction,
                if targets.contains(&instruction.pc) { "=>" } else { "  " },
            );
            Value::List(vec![
                instruction.line.unwrap_or(0).into(),
                text.trim_end().to_owned().into(),
            ])
        };
        let source = function.source.and_then(|source| self.profile.sources.position(source));
        Value::Record(vec![
            (c"bytecode", function.code.iter().skip(1).map(row).collect()),
            (c"source", source.map(|position| position as u32 + 1).into()),
        ])
    }

    /// What traces and aborted attempts have in common.
    fn attempt(
        &self,
        origin: Origin,
        start: Place,
        steps: &[Step],
    ) -> Vec<(&'static std::ffi::CStr, Value)> {
        let rows = steps.iter().flat_map(|step| {
            jdump::step_lines(self.profile, step).into_iter().zip(0..).map(|(text, later)| {
                let mut row =
                    self.place(Place { pc: step.place.pc.map(|pc| pc + later), ..step.place });
                row.push(text.trim_end().to_owned().into());
                Value::List(row)
            })
        });
        let exit = match origin {
            Origin::Root => Value::Nil,
            Origin::Side { exit, .. } => u32::from(exit).into(),
            Origin::Stitch { .. } => Value::Number(-1.0),
        };
        vec![
            (c"start", Value::List(self.place(start))),
            (c"location", jdump::location(self.profile, start).into()),
            (c"parent", origin.parent().map(|parent| self.profile.traces[parent].number).into()),
            (c"exit", exit),
            (c"rec", rows.collect()),
            (c"steps", (steps.len() as u32).into()),
        ]
    }

    fn trace(&self, trace: &Trace) -> Value {
        let (profile, empty) = (self.profile, TraceBody::default());
        let body = trace.body.as_deref().unwrap_or(&empty);
        let snapshots = [format!("---- TRACE {} snapshots", trace.number)]
            .into_iter()
            .chain(jdump::snapshot_lines(profile, body));
        let mut fields = self.attempt(trace.origin, trace.start, &body.steps);
        fields.extend([
            (c"number", trace.number.into()),
            (
                c"last",
                self.function(body.steps.last().map_or(trace.start, |step| step.place).function),
            ),
            (c"address", format!("{:x}", body.machine.address).into()),
            (c"ir", joined(jdump::ir_lines(profile, body))),
            (c"snap", joined(snapshots)),
            (c"mcode", joined(jdump::machine_lines(profile, body, Processor::own()))),
        ]);
        Value::Record(fields)
    }

    fn abort(&self, abort: &Abort) -> Value {
        let opcode = abort.subject.as_deref().filter(|_| abort.code == "NYIBC");
        let message = match opcode.and_then(|name| Some((jdump::opcode_number(name)?, name))) {
            Some((number, name)) => format!("NYI: bytecode {number} ({name})"),
            None => abort.reason.clone(),
        };
        let attempt = |attempt: &Attempt| {
            Value::List(vec![attempt.number.into(), Value::Number(attempt.at_ns as f64)])
        };
        let mut fields = self.attempt(abort.origin, abort.start, &abort.steps);
        fields.extend([
            (c"message", message.into()),
            (c"place", Value::List(self.place(abort.place))),
            (c"attempts", abort.attempts.iter().map(attempt).collect()),
        ]);
        Value::Record(fields)
    }
}
