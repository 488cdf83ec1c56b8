//! A map that keeps its newest entry apart. Most requests end before the next begins, and most
//! have the name of the one before.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub struct RecentMap<K, V> {
    newest: Option<(K, V)>,
    older: FxHashMap<K, V>,
}

impl<K, V> Default for RecentMap<K, V> {
    fn default() -> Self {
        Self { newest: None, older: FxHashMap::default() }
    }
}

impl<K: Eq + Hash, V> RecentMap<K, V> {
    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        match &mut self.newest {
            Some((newest, value)) if *newest == key => Some(value),
            _ => self.older.get_mut(&key),
        }
    }

    /// For a key that it does not have.
    #[inline(always)]
    pub fn add(&mut self, key: K, value: V) -> &mut V {
        if let Some((key, value)) = self.newest.take() {
            self.older.insert(key, value);
        }
        &mut self.newest.insert((key, value)).1
    }

    #[inline(always)]
    pub fn remove(&mut self, key: K) -> Option<V> {
        match self.newest.take_if(|(newest, _)| *newest == key) {
            Some((_, value)) => Some(value),
            None => self.older.remove(&key),
        }
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.newest.iter_mut().map(|(_, value)| value).chain(self.older.values_mut())
    }
}

#[test]
fn an_entry_is_found_whether_or_not_it_is_the_newest() {
    let mut map = RecentMap::default();
    (1..=3).for_each(|key| _ = map.add(key, 10 * key));
    assert_eq!([3, 1, 1, 4].map(|key| map.remove(key)), [Some(30), Some(10), None, None]);
    map.add(5, 50);
    assert_eq!([2, 5, 3].map(|key| map.get_mut(key).copied()), [Some(20), Some(50), None]);
    assert_eq!(map.values_mut().count(), 2);
}
