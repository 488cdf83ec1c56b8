use vmscope_model::State::*;
use vmscope_model::*;

use super::column::*;
use super::names::*;
use crate::stored;

const STATES: [State; 8] =
    [Compiled, Interpreted, Native, Gc, Compiling, Waiting, Unknown, Runnable];

#[derive(Default)]
pub struct StackColumns {
    pub columns: stored::Stacks,
    id: u64,
}

impl StackColumns {
    pub fn add(&mut self, id: StackId, Stack { caller, frame }: &Stack) {
        let columns = &mut self.columns;
        columns.id.put_delta(&mut self.id, id.0);
        columns.caller.put_option(caller.map(Id::number));
        columns.function.put(frame.function.0);
        columns.pc.put_option(frame.pc);
        columns.lines.put_option(frame.lines.map(|lines| lines.first));
        if let Some(lines) = frame.lines {
            columns.lines.put(lines.last);
        }
    }
}

pub fn load_stacks(stacks: stored::Stacks) -> Decoded<Vec<(StackId, Stack)>> {
    columns!(stacks => id, caller, function, pc, lines);
    id.rows(|id| {
        let lines = match lines.option()? {
            Some(first) => Some(Lines { first, last: lines.get()? }),
            None => None,
        };
        let frame = Frame { function: FunctionId(function.get()?), pc: pc.option()?, lines };
        let stack = Stack { caller: caller.option()?.map(StackId), frame };
        Ok((StackId(id.delta()?), stack))
    })
}

#[derive(Default)]
pub struct SampleColumns {
    pub columns: stored::Samples,
    at_ns: u64,
}

impl SampleColumns {
    pub fn add(&mut self, sample: &Sample, names: &mut NameIndex) {
        let columns = &mut self.columns;
        let Context { thread, stack, state, site, activity, span, size } = sample.context;
        columns.at_ns.put_delta(&mut self.at_ns, sample.at_ns);
        columns.thread.put(thread.0);
        columns.stack.put_option(stack.map(Id::number));
        columns.state.put(code_of(&STATES, state));
        columns.site.put_option(site.map(|site| site.trace.0));
        if let Some(site) = site {
            columns.site.put_option(site.snapshot);
            columns.site.put_option(site.offset);
        }
        columns.activity.put_option(activity.map(|name| names.index(name)));
        columns.span.put_option(span.map(|path| names.index(path.0)));
        columns.size.put_option(size.map(|size| size.0));
        columns.metric.put(sample.metric.0);
        columns.count.put(sample.count);
        columns.amount.put_amount(sample.amount);
    }
}

pub fn load_samples(samples: stored::Samples, names: &Names) -> Decoded<Vec<Sample>> {
    columns!(samples => at_ns, thread, stack, state, site, metric, count, amount, activity, span, size);
    at_ns.rows(|at_ns| {
        let site = match site.option()?.map(TraceId) {
            Some(trace) => {
                Some(TraceSite { trace, snapshot: site.option()?, offset: site.option()? })
            }
            None => None,
        };
        let activity = if samples.activity.is_empty() { None } else { activity.option::<u32>()? };
        let span = if samples.span.is_empty() { None } else { span.option::<u32>()? };
        let context = Context {
            thread: ThreadId(thread.get()?),
            stack: stack.option()?.map(StackId),
            state: from_code(&STATES, state.get()?, Unknown),
            site,
            activity: activity.map(|index| names.get(index)).transpose()?,
            span: span.map(|index| names.get(index).map(SpanPath)).transpose()?,
            size: if samples.size.is_empty() { None } else { size.option()?.map(Size) },
        };
        Ok(Sample {
            at_ns: at_ns.delta()?,
            context,
            metric: MetricId(metric.get()?),
            count: count.get()?,
            amount: amount.amount()?,
        })
    })
}
