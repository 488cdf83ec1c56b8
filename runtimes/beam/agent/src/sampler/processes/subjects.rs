//! Numbers for the processes and nodes that are waited for. A VM can call new processes without
//! end, so only some are told apart, and the rest go by their label or their kind.

use rustc_hash::FxHashMap;
use vmscope_target::clock::now_ns;

use super::super::terms::{Term, is_local_pid};
use super::exhibits::known;
use crate::wire::identity::Identity;

const MOST_SUBJECTS: usize = 1024;
const SERVERS_OF_A_KIND: u16 = 4;
const LASTING_NS: u64 = 250_000_000;
const MOST_REMEMBERED: usize = 4096;

/// How many more may keep what sets them apart.
struct Room {
    names: u16,
    labels: u16,
    /// For those that have nothing but a pid: the first, and then those that have lasted.
    pids: u16,
    lasting_pids: u16,
    /// For servers of each kind. Other processes, such as tasks, are mostly called once.
    servers: FxHashMap<Box<[u8]>, u16>,
}

pub struct Subjects {
    /// The first is empty, for a process that has gone or is one too many.
    texts: Vec<Box<[u8]>>,
    numbers: FxHashMap<Box<[u8]>, u16>,
    /// Each with the time when it got its number.
    terms: FxHashMap<Term, (u16, u64)>,
    room: Room,
}

impl Default for Subjects {
    fn default() -> Self {
        Self {
            texts: vec![Box::default()],
            numbers: FxHashMap::default(),
            terms: FxHashMap::default(),
            room: Room {
                names: 256,
                labels: 64,
                pids: 16,
                lasting_pids: 64,
                servers: FxHashMap::default(),
            },
        }
    }
}

impl Subjects {
    pub fn text(&self, number: u16) -> &[u8] {
        &self.texts[usize::from(number)]
    }

    /// For a pid, or a node's name.
    pub fn number(&mut self, term: Term) -> u16 {
        let has_lasted = match self.terms.get(&term) {
            Some(&(0, since_ns)) if now_ns() - since_ns > LASTING_NS => true,
            Some(&(number, _)) => return number,
            None => false,
        };
        let Some(processes) = known() else { return 0 };
        let number = if is_local_pid(term) {
            let identity = processes.identity(term).and_then(|bytes| Identity::read(&bytes));
            // One that `proc_lib` has yet to start says nothing of itself.
            let Some(identity) = identity.filter(|it| it.module != "proc_lib") else { return 0 };
            self.of_process(identity, has_lasted)
        } else {
            self.of_text(processes.study.erts.atom_text(term, &mut [0; 1024]).into())
        };
        if self.terms.len() >= MOST_REMEMBERED {
            self.terms.clear();
        }
        self.terms.insert(term, (number, now_ns()));
        number
    }

    fn of_process(&mut self, whole: Identity, has_lasted: bool) -> u16 {
        let none = String::new;
        let named = Identity { leader: none(), label: none(), ..whole.clone() };
        let kind = Identity { pid: none(), registered_name: none(), ..named.clone() };
        let (room, apart) = match () {
            _ if !whole.registered_name.is_empty() => (&mut self.room.names, named),
            _ if !whole.label.is_empty() => {
                (&mut self.room.labels, Identity { label: whole.label, ..kind.clone() })
            }
            _ if whole.is_generic() && has_lasted => (&mut self.room.lasting_pids, named),
            _ if whole.is_generic() => (&mut self.room.pids, named),
            _ if whole.function == "init" => {
                (self.room.servers.entry(kind.to_bytes()).or_insert(SERVERS_OF_A_KIND), named)
            }
            _ => return self.of_text(kind.to_bytes()),
        };
        let apart = apart.to_bytes();
        let is_new = !self.numbers.contains_key(&apart);
        let fits = !is_new || room.checked_sub(1).map(|left| *room = left).is_some();
        match fits {
            true => self.of_text(apart),
            // Its kind would lead a reader to processes that have nothing to do with it.
            false if kind.is_generic() => 0,
            false => self.of_text(kind.to_bytes()),
        }
    }

    fn of_text(&mut self, text: Box<[u8]>) -> u16 {
        if self.texts.len() >= MOST_SUBJECTS {
            return self.numbers.get(&text).copied().unwrap_or(0);
        }
        *self.numbers.entry(text).or_insert_with_key(|text| {
            self.texts.push(text.clone());
            self.texts.len() as u16 - 1
        })
    }
}

#[test]
fn endless_processes_get_few_numbers_and_a_named_one_its_own() {
    let process = |number: u32, name: &str, module: &str, label: String| Identity {
        pid: format!("<0.{number}.0>"),
        leader: "<0.1.0>".into(),
        registered_name: name.into(),
        module: module.into(),
        function: "init".into(),
        arity: 1,
        label,
    };
    let mut subjects = Subjects::default();
    for number in 0..5000 {
        subjects.of_process(process(number, "", "worker", String::new()), false);
        subjects.of_process(process(number, "", "erlang", String::new()), false);
        subjects.of_process(process(number, "", "connection", number.to_string()), false);
    }
    assert_eq!(subjects.texts.len(), 1 + (4 + 1) + 16 + (64 + 1));
    assert_ne!(subjects.of_process(process(99, "", "erlang", String::new()), true), 0);
    let store = subjects.of_process(process(7, "store", "worker", String::new()), false);
    let store = Identity::read(subjects.text(store)).unwrap();
    assert_eq!((&*store.pid, &*store.registered_name), ("<0.7.0>", "store"));
}
