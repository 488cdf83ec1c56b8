//! What ran below a line or a function: a routine of the VM, a native symbol, or the kernel.

use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use vmscope_model::*;

use crate::{Hot, SourceLines};

/// A smaller part of a row is not worth a mention beside it.
const NOTABLE_PART: f64 = 0.1;
const MOST_PARTS: usize = 3;

/// Activities with their amounts, costliest first.
pub type Activities = Vec<(Name, f64)>;

/// The library of `SYMBOL in LIBRARY`, `in LIBRARY` or `kernel`. A routine of the VM has none.
pub fn library_of(activity: Name) -> Option<&'static str> {
    match activity.as_str() {
        text if text == "kernel" || text.ends_with(" (kernel)") => Some("kernel"),
        text => text.strip_prefix("in ").or_else(|| {
            text.rsplit_once(" in ").map(|(_, library)| library).filter(|it| !it.contains(' '))
        }),
    }
}

impl Hot<'_> {
    pub fn activities(self) -> Activities {
        self.activities_by(|_| Some(())).remove(&()).unwrap_or_default()
    }

    /// The parts of each function's own amount. Those that only repeat its name are left out.
    pub fn function_activities(self) -> FxHashMap<FunctionId, Activities> {
        let profile = self.profile;
        self.activities_by(|context| {
            let (id, activity) = (profile.stacks[context.stack?].frame.function, context.activity?);
            let function = &profile.functions[id];
            let repeats = (function.is_native_frame() && library_of(activity).is_some())
                || activity.strip_prefix("in ").unwrap_or(&activity) == function.name;
            (!repeats).then_some(id)
        })
    }

    /// The parts of the own amounts of [`Hot::lines`].
    pub fn line_activities(self) -> FxHashMap<SourceLines, Activities> {
        let keys = self.line_keys();
        self.activities_by(|context| keys[self.position(context.stack)?])
    }

    fn activities_by<K: Copy + Ord + Hash>(
        self,
        key: impl Fn(&Context) -> Option<K>,
    ) -> FxHashMap<K, Activities> {
        let mut rows = FxHashMap::<K, Activities>::default();
        for ((activity, key), states) in self.by(|it| Some((it.known_activity()?, key(it)?))) {
            rows.entry(key).or_default().push((activity, states.sum().amount));
        }
        rows
    }
}

/// The few activities to name beside a row whose own amount is `whole`, each with its share of it.
/// Symbols that are too small alone count for their library.
pub fn notable_activities(activities: &[(Name, f64)], whole: f64) -> Vec<(String, f64)> {
    let mut parts = Vec::new();
    // With whether a symbol of the library has a part of its own.
    let mut libraries = BTreeMap::<&str, (f64, bool)>::new();
    for &(activity, amount) in activities.iter().filter(|_| whole > 0.0) {
        let share = amount / whole;
        match library_of(activity).filter(|library| activity != *library) {
            Some(library) if share < NOTABLE_PART || activity.starts_with("in ") => {
                libraries.entry(library).or_default().0 += share;
            }
            library => {
                library.into_iter().for_each(|it| libraries.entry(it).or_default().1 = true);
                parts.push((activity.to_string(), share));
            }
        }
    }
    parts.extend(libraries.into_iter().map(|(library, (share, is_named))| {
        (format!("{}in {library}", if is_named { "elsewhere " } else { "" }), share)
    }));
    parts.retain(|(_, share)| *share >= NOTABLE_PART);
    parts.order_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    parts.truncate(MOST_PARTS);
    parts
}

#[test]
fn a_library_is_told_from_a_routines_phrase() {
    for (activity, library) in [
        ("strtod in libc.so.6", Some("libc.so.6")),
        ("{lambda in f()}::operator() in nginx", Some("nginx")),
        ("in my host", Some("my host")),
        ("kernel", Some("kernel")),
        ("table rehash (kernel)", Some("kernel")),
        ("table rehash", None),
        ("looking in a map", None),
    ] {
        assert_eq!(library_of(activity.into()), library, "{activity}");
    }
}

#[test]
fn small_symbols_add_up_to_their_library() {
    let mut activities = vec![("strtod in libc".into(), 30.0), ("table rehash".into(), 9.0)];
    for (library, symbols) in [("libc", 3), ("nginx", 8)] {
        activities.extend((0..symbols).map(|n| (Name::new(&format!("f{n} in {library}")), 5.0)));
    }
    let parts = notable_activities(&activities, 100.0).into_iter();
    let parts: Vec<_> = parts.map(|(text, share)| format!("{share:.2} {text}")).collect();
    assert_eq!(parts, ["0.40 in nginx", "0.30 strtod in libc", "0.15 elsewhere in libc"]);
}
