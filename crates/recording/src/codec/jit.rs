use vmscope_model::*;

use super::body::{load_steps, store_steps};
use super::column::*;
use super::names::*;
use crate::frame::Damage;
use crate::stored;

fn store_place(place: Place) -> Option<stored::Place> {
    Some(stored::Place { function: place.function.0, pc: place.pc })
}

fn load_place(place: Option<stored::Place>) -> Decoded<Place> {
    let place = place.ok_or(Damage::Malformed)?;
    Ok(Place { function: FunctionId(place.function), pc: place.pc })
}

fn store_origin(origin: Origin) -> Option<stored::Origin> {
    let exit = origin.exit().map(u32::from);
    origin.parent().map(|parent| stored::Origin { parent: parent.0, exit })
}

fn load_origin(origin: Option<stored::Origin>) -> Decoded<Origin> {
    Ok(match origin.map(|origin| (TraceId(origin.parent), origin.exit)) {
        None => Origin::Root,
        Some((parent, Some(exit))) => Origin::Side { parent, exit: narrow(exit)? },
        Some((parent, None)) => Origin::Stitch { parent },
    })
}

pub fn store_trace(id: TraceId, trace: &Trace, names: &mut NameIndex) -> stored::Trace {
    stored::Trace {
        id: id.0,
        thread: trace.thread.0,
        number: trace.number,
        at_ns: trace.at_ns,
        origin: store_origin(trace.origin),
        start: store_place(trace.start),
        link_kind: names.index(trace.link.kind),
        link_trace: trace.link.trace.map(Id::number),
        link_callee: trace.link.callee.map(Id::number),
        ir_count: trace.ir_count,
        machine_bytes: trace.machine_bytes,
    }
}

pub fn load_trace(stored: stored::Trace, names: &Names) -> Decoded<Fact> {
    let link = Link {
        kind: names.get(stored.link_kind)?,
        trace: stored.link_trace.map(TraceId),
        callee: stored.link_callee.map(FunctionId),
    };
    let trace = Trace {
        thread: ThreadId(stored.thread),
        number: stored.number,
        at_ns: stored.at_ns,
        origin: load_origin(stored.origin)?,
        start: load_place(stored.start)?,
        link,
        ir_count: stored.ir_count,
        machine_bytes: stored.machine_bytes,
        exits: Vec::new(),
        body: None,
    };
    Ok(Fact::Trace(TraceId(stored.id), trace))
}

#[derive(Default)]
pub struct ExitColumns {
    pub columns: stored::Exits,
    trace: u64,
}

impl ExitColumns {
    pub fn add(&mut self, trace: TraceId, exit: &Exit) {
        self.columns.trace.put_delta(&mut self.trace, trace.0);
        self.columns.number.put(u32::from(exit.number) << 1 | u32::from(exit.exact));
        self.columns.count.put(exit.count);
        self.columns.to.put_option(exit.to.map(Id::number));
    }
}

pub fn load_exits(exits: stored::Exits) -> Decoded<Vec<(TraceId, Exit)>> {
    columns!(exits => trace, number, count, to);
    trace.rows(|trace| {
        let number = number.raw()?;
        let exit = Exit {
            number: narrow(number >> 1)?,
            count: count.get()?,
            exact: number & 1 != 0,
            to: to.option()?.map(TraceId),
        };
        Ok((TraceId(trace.delta()?), exit))
    })
}

pub fn store_abort(id: AbortId, abort: &Abort, names: &mut NameIndex) -> stored::Abort {
    stored::Abort {
        id: id.0,
        thread: abort.thread.0,
        code: names.index(abort.code),
        reason: abort.reason.clone(),
        subject: abort.subject.clone(),
        origin: store_origin(abort.origin),
        start: store_place(abort.start),
        place: store_place(abort.place),
        steps: Some(store_steps(&abort.steps, names)),
    }
}

pub fn load_abort(stored: stored::Abort, names: &Names) -> Decoded<Fact> {
    let abort = Abort {
        thread: ThreadId(stored.thread),
        code: names.get(stored.code)?,
        reason: stored.reason,
        subject: stored.subject,
        origin: load_origin(stored.origin)?,
        start: load_place(stored.start)?,
        place: load_place(stored.place)?,
        attempts: Vec::new(),
        steps: load_steps(stored.steps.unwrap_or_default(), names)?,
    };
    Ok(Fact::Abort(AbortId(stored.id), abort))
}

#[derive(Default)]
pub struct AttemptColumns {
    pub columns: stored::Attempts,
    abort: u64,
    at_ns: u64,
}

impl AttemptColumns {
    pub fn add(&mut self, abort: AbortId, attempt: &Attempt) {
        self.columns.abort.put_delta(&mut self.abort, abort.0);
        self.columns.at_ns.put_delta(&mut self.at_ns, attempt.at_ns);
        self.columns.number.put(attempt.number);
    }
}

pub fn load_attempts(attempts: stored::Attempts) -> Decoded<Vec<(AbortId, Attempt)>> {
    columns!(attempts => abort, at_ns, number);
    abort.rows(|abort| {
        let attempt = Attempt { at_ns: at_ns.delta()?, number: number.get()? };
        Ok((AbortId(abort.delta()?), attempt))
    })
}

pub fn store_blacklisting(event: &Blacklisting) -> stored::Blacklisting {
    let Blacklisting { at_ns, place, abort } = *event;
    stored::Blacklisting { at_ns, place: store_place(place), abort: abort.0 }
}

pub fn load_blacklisting(event: stored::Blacklisting) -> Decoded<Fact> {
    let stored::Blacklisting { at_ns, place, abort } = event;
    Ok(Fact::Blacklisting(Blacklisting { at_ns, place: load_place(place)?, abort: AbortId(abort) }))
}

pub fn store_flush(flush: &Flush, names: &mut NameIndex) -> stored::Flush {
    let Flush { thread, at_ns, code, reason, traces, machine_bytes } = flush.clone();
    let code = names.index(code);
    stored::Flush { thread: thread.0, at_ns, code, reason, traces, machine_bytes }
}

pub fn load_flush(flush: stored::Flush, names: &Names) -> Decoded<Fact> {
    let stored::Flush { thread, at_ns, code, reason, traces, machine_bytes } = flush;
    let (thread, code) = (ThreadId(thread), names.get(code)?);
    Ok(Fact::Flush(Flush { thread, at_ns, code, reason, traces, machine_bytes }))
}
