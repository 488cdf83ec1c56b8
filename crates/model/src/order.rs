//! Sorting that is compiled once. Each use of the standard sort is 10 KB of code of its own, and
//! the reports have so many that they would be much of the first build.

use std::cmp::Ordering;

/// All are stable.
pub trait Order<T> {
    fn order_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }

    fn order_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        self.order_by(|one, other| key(one).cmp(&key(other)));
    }
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        let partners = swaps(self.len(), &mut |one, other| compare(&self[one], &self[other]));
        partners.into_iter().enumerate().for_each(|(at, partner)| self.swap(at, partner));
    }
}

/// In rising order, and each once.
pub fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.order();
    items.dedup();
    items
}

/// For each position in turn, the one to swap it with.
#[inline(never)]
fn swaps(length: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<usize> {
    let mut wanted = Vec::from_iter(0..length);
    // By first position: where an item is now. By present position: which item that is.
    let (mut places, mut items) = (wanted.clone(), wanted.clone());
    wanted.sort_by(|one, other| compare(*one, *other));
    for (at, item) in wanted.iter_mut().enumerate() {
        let (place, displaced) = (places[*item], items[at]);
        (places[displaced], items[place], *item) = (place, displaced, place);
    }
    wanted
}

#[test]
fn it_orders_as_the_standard_sort_does() {
    for length in 0..200 {
        let mut ours = Vec::from_iter((0..length).map(|at| (at * 7919 % 31 * at % 13, at)));
        let mut standard = ours.clone();
        standard.sort_by_key(|(key, _)| *key);
        ours.order_by_key(|(key, _)| *key);
        assert_eq!(ours, standard);
    }
}
