//! `SPANS` and `RUNNABLE` records, and the spans that a sample is in.

use vmscope_journal::Cursor;
use vmscope_luajit_vm::protocol::SpanTag;
use vmscope_model::*;

use super::Scene;
use super::attribution::RawFrame;
use super::keeper::{Ended, Series};

impl Scene<'_> {
    pub fn spans(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let mut latest: Option<(u16, Series)> = None;
        while !record.0.is_empty() {
            let (end_ns, total_ns) = (self.read_time(&mut record)?, record.u64()?);
            let tag @ SpanTag { name, owner } = SpanTag::unpack(record.u64()?)?;
            latest = latest.filter(|it| it.0 == name).or_else(|| Some((name, self.series(tag)?)));
            // Its name may have been lost to a full journal, which has its own warning.
            let Some((_, series)) = latest else { continue };
            let span = Ended { series: Series { owner, ..series }, end_ns, total_ns };
            self.keeper.end(self.process.id?, span, self.process.capture(), self.functions.out);
        }
        Some(())
    }

    fn series(&mut self, SpanTag { name, owner }: SpanTag) -> Option<Series> {
        let name = *self.process.span_names.get(&name)?;
        Some(Series { thread: self.thread(), name, owner })
    }

    /// Outermost first. A captured function's wrapper is taken out of the frames and their marks.
    pub fn take_spans(
        &mut self,
        request: u64,
        frames: &mut Vec<RawFrame>,
        marks: &mut Vec<u16>,
    ) -> Vec<Series> {
        let mut spans = Vec::from_iter(SpanTag::unpack(request).and_then(|tag| self.series(tag)));
        if self.process.span_names.is_empty() {
            return spans;
        }
        let (mut position, mut coroutine) = (0, 0);
        while let Some(frame) = frames.get(position) {
            let mark = marks.get(position).copied().filter(|mark| *mark != 0);
            coroutine = mark.unwrap_or(coroutine);
            let timed = self.functions.lua(frame.function).and_then(|lua| lua.span());
            let name = timed
                .and_then(|(text, _)| self.process.span_names.values().find(|it| **it == text));
            let (name, is_wrapper) =
                (name.copied(), timed.is_some_and(|(_, is_wrapper)| is_wrapper));
            let series =
                name.map(|name| Series { thread: self.thread(), name, owner: coroutine.into() });
            spans.extend(series.filter(|new| spans.iter().all(|outer| outer.name != new.name)));
            if is_wrapper && position + 1 < frames.len() {
                frames.remove(position);
                // The function that it has called takes over its mark.
                (position + 1 < marks.len()).then(|| marks.remove(position + 1));
            } else {
                position += 1;
            }
        }
        spans
    }

    pub fn charge(&mut self, sample: Sample, spans: &[Series]) {
        self.keeper.sample(sample, spans, self.process.capture(), self.functions.out);
    }

    /// The thread has stood about where its latest sample did.
    pub fn runnable(&mut self, mut record: Cursor<'_>) -> Option<()> {
        let (at_ns, amount) = (self.read_time(&mut record)?, record.u64()? as f64);
        let (latest, spans) = match self.state.latest.take() {
            Some(latest) => latest,
            None => {
                let (thread, stack) = (self.thread(), self.stack(&[], true));
                let metric = self.functions.out.metric(Metric::time(Method::Sampled));
                let context = Context::new(thread, stack, State::Runnable);
                (Sample { at_ns, context, metric, count: 1, amount }, Vec::new())
            }
        };
        let context = Context::new(latest.context.thread, latest.context.stack, State::Runnable);
        let at_ns = if spans.is_empty() { at_ns } else { latest.at_ns };
        self.charge(Sample { at_ns, context, amount, ..latest }, &spans);
        self.state.latest = Some((latest, spans));
        Some(())
    }
}
