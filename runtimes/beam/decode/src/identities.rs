//! What the processes of one VM are called.

use rustc_hash::FxHashMap;
use vmscope_beam_agent::wire::identity::Identity;
use vmscope_model::{ProcessId, Thread};

use crate::names;

/// Applications, by the pid of their processes' group leader.
pub type Leaders = FxHashMap<String, String>;

/// All that has been read of one process. What a later reading lacks is kept, since a process
/// loses its name before it exits, and cannot be read in the middle of a collection.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Who {
    pid: String,
    registered_name: Option<String>,
    kind: Option<String>,
    /// Its initial call is one that all sorts of processes share.
    is_generic: bool,
    label: Option<String>,
    application: Option<String>,
    /// The captured call that it belongs to, or zero.
    call: u32,
}

impl Who {
    pub fn new(pid: &str, call: u32) -> Self {
        Self { pid: pid.into(), is_generic: true, call, ..Self::default() }
    }

    pub fn register(&mut self, name: &str) {
        if !name.is_empty() {
            self.registered_name = Some(names::alias(name).into());
        }
    }

    pub fn learn(&mut self, identity: Identity, leaders: &Leaders) {
        let is_generic = identity.is_generic();
        let Identity { leader, registered_name, module, function, arity, label, .. } = identity;
        self.register(&registered_name);
        if !module.is_empty() && (self.is_generic || !is_generic) {
            self.is_generic = is_generic;
            self.kind = Some(match module.as_str() {
                // These give their callback module in place of a function.
                "supervisor" | "supervisor_bridge" => names::function(&function, "init", arity),
                _ => names::function(&module, &function, arity),
            });
        }
        self.label = Some(label).filter(|label| !label.is_empty()).or(self.label.take());
        self.application = leaders.get(&leader).cloned().or(self.application.take());
    }

    /// What the callers of a process wait for: its thread's name, or without a pid its label or
    /// kind. The second name has no pid if it can do without, so that it is the same in every run.
    pub fn as_called(identity: Identity) -> (String, String) {
        let mut who = Self::new(&identity.pid, 0);
        who.learn(identity, &Leaders::default());
        let Thread { name, kind, label, .. } = who.thread(ProcessId(0));
        let name = if who.pid.is_empty() { label.or(kind).unwrap_or_default() } else { name };
        (name.clone(), who.registered_name.unwrap_or(name))
    }

    /// Its registered name, or else its pid and its label.
    pub fn among_its_kind(&self) -> String {
        let labelled = || self.label.as_ref().map(|label| format!("{} {label}", self.pid));
        self.registered_name.clone().or_else(labelled).unwrap_or_else(|| self.pid.clone())
    }

    /// Named `<0.87.0>`, `<0.50.0> code_server`, `<0.91.0> shop:init/1` or `<0.87.0> (call 3)`.
    pub fn thread(&self, process: ProcessId) -> Thread {
        let Self { kind, label, application, .. } = self.clone();
        let known_as = self.registered_name.clone().or(kind.clone().filter(|_| !self.is_generic));
        let call = (self.call > 0).then(|| format!("(call {})", self.call));
        let words: Vec<_> =
            [Some(self.pid.clone()), known_as, call].into_iter().flatten().collect();
        Thread { process, name: words.join(" "), kind, label, application }
    }
}
