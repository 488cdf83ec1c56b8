//! Traces keep their recorded bytecode in a flush loop, and lack it if a fork's parent made them.

use vmscope_model::*;
use vmscope_testkit::exactly;

use crate::support::*;

/// Of the traces that are stored with their detail.
fn steps(run: &Recorded) -> Vec<Vec<&'static str>> {
    let steps = |trace: &Trace| Some(opcodes(&run.profile, &trace.body.as_ref()?.steps));
    run.traces().into_iter().filter_map(steps).collect()
}

/// Of the time in the machine code of traces that start in `spin`.
fn share_of_spin(run: &Recorded, fits: impl Fn(&Sample, &[&str]) -> bool) -> f64 {
    let is_spin = |sample: &Sample, names: &[&str]| {
        names.contains(&"spin") && sample.context.site.is_some_and(|site| site.offset.is_some())
    };
    time_share(&run.profile, |sample, names| is_spin(sample, names) && fits(sample, names))
        / time_share(&run.profile, is_spin)
}

#[test]
fn a_flush_loop_loses_no_step() {
    on_every_build(&[], "programs/flush_then_calm.lua", |run| {
        let mut steps = steps(&run);
        assert_eq!((steps.len(), run.stderr.as_str()), (301, ""));
        assert_eq!(steps.pop().unwrap(), ["MULVN", "FORL"]);
        assert!(steps.iter().all(|steps| steps.len() > 3000));
    });
}

#[test]
fn a_quick_flush_loop_has_listings_only_of_the_traces_that_have_samples_or_last() {
    sampled_on_every_build(&[], "programs/quick_flush_loop.lua", |run| {
        let traces = run.traces();
        let (earlier, last_round) = traces.split_at(traces.len().max(100) - 100);
        let listing = |trace: &Trace| {
            let body = trace.body.as_ref()?;
            let sizes = (body.ir.len() as u32, body.machine.bytes.len() as u32);
            assert_eq!(sizes, (trace.ir_count, trace.machine_bytes));
            Some(opcodes(&run.profile, &body.steps))
        };
        exactly(|| {
            assert_eq!(traces.len(), 2001);
            assert!(traces.iter().all(|trace| trace.ir_count > 0 && trace.machine_bytes > 0));
            assert!(last_round.iter().all(|trace| listing(trace).unwrap() == ["ADDVV", "FORL"]));
        });
        assert!(listing(earlier[1900]).unwrap().contains(&"DIVNV"));
        assert!(earlier[1200..].iter().filter(|trace| trace.body.is_some()).count() < 100);
        assert!(share_of_spin(&run, |_, names| names.last() != Some(&"spin")) > 0.3);
    });
}

#[test]
fn a_sample_gets_a_range_that_holds_its_true_line() {
    sampled_on_every_build(&[], "programs/inherited_lines.lua", |run| {
        let share = |fits: fn(Lines) -> bool| {
            share_of_spin(&run, |it, _| line(&run.profile, it).is_some_and(fits))
        };
        let shares = [share(|it| it.contains(9)), share(|it| it.first >= 7 && it.last <= 10)];
        assert!(shares[0] > 0.7 && shares[1] > 0.95, "{shares:?}");
    });
}

#[test]
fn a_hot_trace_of_a_flush_loop_has_its_bytecode_and_inlined_closures() {
    sampled_on_every_build(&[], "programs/hot_in_flush_loop.lua", |run| {
        exactly(|| assert!(steps(&run).last().unwrap().contains(&"DIVNV")));
        let share = share_of_spin(&run, |_, names| names.last() != Some(&"spin"));
        assert!(share > 0.5, "{share}");
    });
}
