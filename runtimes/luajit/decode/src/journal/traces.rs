//! `TRACE` records.

use std::ops::Range;

use vmscope_journal::Cursor;
use vmscope_luajit_vm::protocol::{FunctionWord, Start};
use vmscope_model::*;

use super::Scene;
use super::attribution::Attribution;
use super::raw_body::{RawBody, completed};

pub struct Side {
    pub exit: u16,
    pub trace: TraceId,
    pub counted: bool,
}

pub struct LiveTrace {
    pub id: TraceId,
    pub start: Place,
    pub code: Range<u64>,
    pub sides: Vec<Side>,
    pub detail: Detail,
}

pub enum Detail {
    /// The agent sends the rest before a sample in it.
    Outline {
        record: Box<[u8]>,
        start: Start,
        link: u16,
    },
    /// No sample has needed it yet. `stored` tells whether the recording has its body.
    Cold {
        record: Box<[u8]>,
        start: Start,
        link: u16,
        stored: bool,
    },
    Hot(Box<Attribution>),
}

impl Scene<'_> {
    pub fn trace(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (at_ns, number, start) =
            (self.read_time(&mut record)?, record.u16()?, Start::read(&mut record)?);
        let (fresh, counted) = (record.u8()? != 0, record.u8()? != 0);
        let (link, link_type, last_function) =
            (record.u16()?, record.u8()?, FunctionWord(record.u64()?));
        let (machine_bytes, ir_count) = (record.u32()?, record.u32()?);
        let raw = RawBody::read(record, self.functions.vocabulary().is_gc64)?;
        let code = raw.address..raw.address.checked_add(machine_bytes.into())?;
        let is_outline = raw.machine.is_empty();
        (is_outline || raw.machine.len() == machine_bytes as usize).then_some(())?;
        let known = self.state.traces.get_mut(&number).filter(|it| !fresh && it.code == code);
        if let Some(LiveTrace { detail, .. }) = known {
            if let Detail::Outline { record: ref outline, start, link } = *detail {
                let record = completed(outline, record.0)?.into();
                *detail = Detail::Cold { record, start, link, stored: false };
            }
            return Some(());
        }

        let (thread, id, origin) =
            (self.thread(), self.functions.out.next_trace(), self.state.origin(start));
        let kind = self.functions.vocabulary().ir.link(link_type);
        let call = || match fresh {
            true => Some((last_function, raw.last_call())),
            false => Some((
                raw.stitched_callee()?,
                self.functions.locate(raw.snapshots().last()?.last_call()?),
            )),
        };
        let call = (kind == "stitch").then(call).flatten();
        let callee = call.map(|(callee, call)| self.functions.called_from(callee, call));
        // The link of a stitched trace is set later, to the trace that goes on after the call.
        let link = if kind == "stitch" || link == number { 0 } else { link };
        let loops = kind != "stitch" && kind != "return" && kind != "interpreter" && link == 0;
        let linked =
            if loops { Some(id) } else { self.state.traces.get(&link).map(|trace| trace.id) };
        let stored = match self.state.has_hit_limit && !self.process.origin.all_traces {
            _ if is_outline => false,
            true => self.budget.spend_after_flush(at_ns, record.0.len()),
            false => self.budget.spend(at_ns, record.0.len()),
        };
        if !stored {
            let message = "the program compiled so much that later traces keep their bytecode, IR \
                           and machine code only if they had a sample, or in some cases lasted to the end";
            self.functions.out.warn("trace-detail-capped", message);
            for steps in raw.steps.chunk_by(|one, next| one.function == next.function) {
                self.functions.mark_traced(steps[0].function);
            }
        }
        let place = self.functions.place(start.function, start.pc);
        let trace = Trace {
            thread,
            number: number.into(),
            at_ns,
            origin,
            start: place,
            link: Link { kind, trace: linked.filter(|_| kind != "none"), callee },
            ir_count,
            machine_bytes,
            exits: Vec::new(),
            body: stored.then(|| Box::new(self.body(&raw, start, link))),
        };
        self.functions.out.trace(trace);

        if let (Origin::Side { exit, .. }, Some(parent)) =
            (origin, self.state.traces.get_mut(&start.parent))
        {
            parent.sides.push(Side { exit, trace: id, counted });
            self.state.count_exit(start.parent, exit, 0);
        }
        let detail = match record.0.into() {
            record if is_outline => Detail::Outline { record, start, link },
            record => Detail::Cold { record, start, link, stored },
        };
        let live = LiveTrace { id, start: place, code, sides: Vec::new(), detail };
        self.state.add_trace(number, live);
        Some(())
    }

    /// Makes a trace ready for its samples.
    pub fn warm_up(&mut self, number: u16) -> Option<()> {
        let trace = self.state.traces.get_mut(&number)?;
        let Detail::Cold { record, start, link, stored } = &mut trace.detail else {
            return Some(());
        };
        let (id, record, start, link, stored) =
            (trace.id, std::mem::take(record), *start, *link, *stored);
        let raw = RawBody::read(Cursor(&record), self.functions.vocabulary().is_gc64)?;
        let body = self.body(&raw, start, link);
        // In a flush loop most traces get one sample, which is not worth it.
        let may_replay = !self.state.has_hit_limit;
        if raw.steps.is_empty() && may_replay {
            // Their names may come from their files, which this has read.
            for (_, word, _) in &raw.objects {
                self.functions
                    .lua(FunctionWord(*word))
                    .is_some()
                    .then(|| self.functions.id(FunctionWord(*word)));
            }
        }
        let attribution = Attribution::new(&raw, &body, may_replay, &self.functions);
        if !stored {
            self.functions.out.push(Fact::TraceBody(id, Box::new(body)));
        }
        self.state.traces.get_mut(&number)?.detail = Detail::Hot(Box::new(attribution));
        self.store_ancestors(id, start);
        Some(())
    }

    /// A side trace is read beside the traces that lead to it, by people and by the findings.
    fn store_ancestors(&mut self, mut id: TraceId, mut start: Start) {
        while let Some(parent) = self.state.traces.get(&start.parent).filter(|it| it.id < id)
            && let Detail::Cold { start: next, .. } = parent.detail
        {
            id = parent.id;
            self.store_late(std::mem::replace(&mut start, next).parent);
        }
    }

    /// Gives the traces that no flush has taken the bodies that they lack.
    pub fn store_survivors(&mut self) {
        let lacking = |(number, trace): (&u16, &LiveTrace)| match &trace.detail {
            Detail::Cold { record, stored: false, .. } => Some((*number, record.len())),
            _ => None,
        };
        let mut survivors = Vec::from_iter(self.state.traces.iter().filter_map(lacking));
        survivors.order();
        for (number, bytes) in survivors {
            if self.budget.spend_on_survivor(self.functions.out.duration_ns(), bytes) {
                self.store_late(number);
            }
        }
    }

    fn store_late(&mut self, number: u16) -> Option<()> {
        let trace = self.state.traces.get_mut(&number)?;
        let Detail::Cold { record, start, link, stored: stored @ false } = &mut trace.detail else {
            return Some(());
        };
        // The collector frees a trace without an event, and other code may be at its addresses now.
        if self.functions.place(start.function, start.pc) != trace.start {
            return Some(());
        }
        *stored = true;
        let (id, record, start, link) = (trace.id, record.clone(), *start, *link);
        let raw = RawBody::read(Cursor(&record), self.functions.vocabulary().is_gc64)?;
        let body = self.body(&raw, start, link);
        self.functions.out.push(Fact::TraceBody(id, Box::new(body)));
        Some(())
    }
}
