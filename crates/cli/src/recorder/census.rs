//! `vmscope heap`: has the runtimes say what holds the memory, and writes that to one file.

use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::Context;
use vmscope_collect::{Nodes, Request};
use vmscope_model::{Builder, Fact, Run};

use super::presenting::present;
use super::series::{Series, subject_name};
use crate::options::CensusOptions;
use crate::session::command_of;
use crate::{bundle, runtimes};

pub fn take(args: &CensusOptions) -> anyhow::Result<ExitCode> {
    let subject = subject_name(&[], &args.node, &args.pid) + "-heap";
    let mut series = Series::single(args.output.as_deref(), args.force, &subject)?;
    // Before any process is paused, it must be certain that the result can be saved.
    let mut file = series.create()?;
    let running = args.pid.first().map(|pid| command_of(*pid)).unwrap_or_default();
    let mut builder = Builder::new(Run {
        command: args.node.iter().cloned().chain(running).collect(),
        started_unix_ns: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_nanos() as u64),
        labels: args.label.clone(),
        ..Run::default()
    });
    ask_runtimes(args, &mut builder)?;
    let mut facts = builder.take();
    for fact in &mut facts {
        if let Fact::Process(_, process) = fact {
            runtimes::redact(&mut process.command);
        }
    }
    file.append(facts)?;
    let path = series.finish(file)?;
    if path.is_file() {
        present(path, args.quiet, args.open);
    }
    Ok(ExitCode::SUCCESS)
}

fn ask_runtimes(args: &CensusOptions, out: &mut Builder) -> anyhow::Result<()> {
    let request = &Request { no_keys: args.no_keys, ..Request::default() };
    let is_node = |pid: &u32| runtimes::is_node(*pid);
    let (node_pids, others): (Vec<u32>, Vec<u32>) = args.pid.iter().copied().partition(is_node);
    if !args.node.is_empty() || !node_pids.is_empty() {
        let files = bundle::unpack()?;
        let (names, pids, cluster) = (&args.node, &node_pids, args.cluster);
        let nodes = Nodes { names, pids, cluster, request, files: &files.folder };
        let outcome = runtimes::ALL.iter().find_map(|runtime| runtime.heap_of_nodes(&nodes, out));
        outcome.context("this build cannot take a census of nodes")??;
    }
    if !others.is_empty() {
        let outcome =
            runtimes::ALL.iter().find_map(|it| it.heap_of_processes(&others, request, out));
        outcome.context("this build cannot take a census of processes")??;
    }
    Ok(())
}
