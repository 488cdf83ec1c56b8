//! A recording of running nodes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use vmscope_beam_decode::BeamDecoder;
use vmscope_collect::{Attachment, Decoder, Definition, JournalId, Nodes, RuntimeError};
use vmscope_model::Builder;

use crate::erl::Erl;
use crate::process::Process;
use crate::relay::{Event, Order, Relay};
use crate::request::Encoded;
use crate::{error, symbols};

/// The relay gives up on a node sooner than this. It is for a relay that hangs.
const PATIENCE_TO_START: Duration = Duration::from_secs(90);
const PATIENCE_TO_STOP: Duration = Duration::from_secs(10);
/// So that a node stops by itself if vmscope is suspended, but not before vmscope would stop it.
const DURATION_SLACK: Duration = Duration::from_secs(2);

pub struct Attached {
    /// One for short names and one for long names, which no node can mix. `None` once ended.
    relays: Vec<Option<Relay>>,
    decoder: BeamDecoder,
    /// What came from each relay while others were still starting, and when.
    early: VecDeque<(usize, Event, Instant)>,
    open: Vec<JournalId>,
    started: Instant,
    keep_source: bool,
}

impl Attached {
    pub fn start(nodes: &Nodes<'_>, mut common: Encoded) -> Result<Self, RuntimeError> {
        let processes: Vec<_> =
            nodes.pids.iter().map(|pid| Process::read(*pid)).collect::<Result<_, _>>()?;
        let found: Vec<_> = processes.iter().map(Process::node_name).collect::<Result<_, _>>()?;
        let names = [nodes.names, &found].concat();
        names.iter().try_for_each(|name| check_name(name))?;
        common.flag("cluster", nodes.cluster);
        common.flag("paused", nodes.request.paused);
        if let Some(duration) = nodes.request.duration {
            common.put("duration_ms", duration.saturating_add(DURATION_SLACK).as_millis());
        }
        if let Some(most) = nodes.request.max_events {
            common.put("max_events", most);
        }
        let (long, short): (Vec<_>, Vec<_>) = names.iter().partition(|name| is_long(name));
        let own = processes.first().and_then(Process::erl).map(Erl::at);
        let mut erl = own.or_else(|| Erl::for_nodes(&names)).ok_or_else(|| {
            let help = "--node needs a local Erlang/OTP, 25 or later: put an erl on PATH, such as \
                        the one in a release's erts-*/bin";
            error("cannot start erl: there is none on PATH", help)
        })?;
        erl.variables = processes.first().map(Process::variables).unwrap_or_default();
        let mut relays = Vec::new();
        for names in [short, long].into_iter().filter(|names| !names.is_empty()) {
            let mut request = common.clone();
            names.iter().for_each(|name| request.put("node", name));
            relays.push(Relay::start(&erl, nodes.files, &request.text)?);
        }
        let mut early = VecDeque::new();
        for (position, relay) in relays.iter_mut().enumerate() {
            while let Some(event) = next_before_start(relay, &erl)? {
                early.push_back((position, event, Instant::now()));
            }
        }
        Ok(Self {
            relays: relays.into_iter().map(Some).collect(),
            decoder: symbols::decoder(),
            early,
            open: Vec::new(),
            started: Instant::now(),
            keep_source: nodes.request.keep_source,
        })
    }

    /// Each node ends its recording by itself when it has sent one.
    pub fn await_inventories(mut self, out: &mut Builder) -> Result<(), RuntimeError> {
        while self.receive(Duration::from_millis(50), out)? {}
        let help = "check that it still runs, and that it was not started with +Mea min";
        let failure = || error("the node did not say what holds its memory", help);
        (self.decoder.inventories() > 0).then_some(()).ok_or_else(failure)
    }

    fn handle(
        &mut self,
        (relay, event, arrived): (usize, Event, Instant),
        out: &mut Builder,
    ) -> Result<(), RuntimeError> {
        let own = |journal: JournalId| JournalId(journal.0.wrapping_mul(2) + relay as u64);
        match event {
            Event::Opened(journal, mut origin) => {
                let waited_ns = (self.started - arrived).as_nanos() as u64;
                origin.epoch_ns = origin.epoch_ns.saturating_add(waited_ns);
                origin.keep_source = self.keep_source;
                self.decoder.open(own(journal), origin);
                self.open.push(own(journal));
            }
            Event::Records(journal, batch) => self.decoder.batch(own(journal), &batch, out),
            Event::Closed(journal) => {
                self.open.retain(|&open| open != own(journal));
                self.decoder.close(own(journal), out);
            }
            Event::Warning { code, message } => out.warn(&code, message),
            Event::Failed(error) => return Err(error),
            Event::Ended => self.relays[relay] = None,
            Event::Started => {}
        }
        Ok(())
    }

    /// Waits this long for each relay's first event.
    fn receive(&mut self, patience: Duration, out: &mut Builder) -> Result<bool, RuntimeError> {
        while let Some(event) = self.early.pop_front() {
            self.handle(event, out)?;
        }
        for position in 0..self.relays.len() {
            // A share for each, so that busy nodes do not keep the recording from being written.
            for patience in [patience].into_iter().chain([Duration::ZERO; 64]) {
                let Some(event) = self.relays[position].as_ref().and_then(|it| it.next(patience))
                else {
                    break;
                };
                self.handle((position, event, Instant::now()), out)?;
            }
        }
        Ok(self.relays.iter().any(Option::is_some))
    }

    fn order(&mut self, order: Order) {
        self.relays.iter_mut().flatten().for_each(|relay| relay.order(order));
    }
}

/// `None` once all its nodes have started.
fn next_before_start(relay: &mut Relay, erl: &Erl) -> Result<Option<Event>, RuntimeError> {
    let help = "check that `erl` starts, that it is OTP 25 or later, and what ERL_FLAGS holds";
    match relay.next(PATIENCE_TO_START) {
        Some(Event::Started) => Ok(None),
        Some(Event::Failed(error)) => Err(error),
        Some(Event::Ended) => {
            Err(error(format!("{erl} ended before it reached a node{}", relay.last_words()), help))
        }
        Some(event) => Ok(Some(event)),
        None => Err(error(format!("{erl} does not answer"), help)),
    }
}

fn check_name(name: &str) -> Result<(), RuntimeError> {
    let is_part = |part: &str, signs: &str| {
        !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || signs.contains(it))
    };
    let (node, host) = name.split_once('@').unwrap_or((name, "localhost"));
    match is_part(node, "_-.") && is_part(host, "_-.:") && name.len() <= 190 {
        true => Ok(()),
        false => Err(error(format!("{name:?} is no node's name"), "write it as in shop@db1")),
    }
}

fn is_long(name: &str) -> bool {
    name.split_once('@').is_some_and(|(_, host)| host.contains(['.', ':']))
}

impl Attachment for Attached {
    fn drain(&mut self, out: &mut Builder) -> Result<bool, RuntimeError> {
        self.receive(Duration::ZERO, out)
    }

    fn flush(&mut self, out: &mut Builder) {
        self.decoder.flush(out);
    }

    fn set_paused(&mut self, paused: bool) {
        self.order(if paused { Order::Pause } else { Order::Go });
    }

    fn detach(mut self: Box<Self>, out: &mut Builder) -> Result<(), RuntimeError> {
        self.order(Order::Stop);
        let asked = Instant::now();
        let mut more = Ok(true);
        while matches!(more, Ok(true)) && asked.elapsed() < PATIENCE_TO_STOP {
            more = self.receive(Duration::from_millis(50), out);
            if self.open.is_empty() {
                break;
            }
        }
        for journal in std::mem::take(&mut self.open) {
            out.warn("node-lost", "A node did not hand over the end of its recording.");
            self.decoder.close(journal, out);
        }
        more.map(drop)
    }

    fn held(&self) -> Option<Vec<Definition>> {
        self.decoder.held()
    }
}
