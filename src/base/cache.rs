//! A cache in memory with a budget, which threads share and a forked child starts anew.
//!
//! Each entry has a weight, in whatever unit the budget has. Past the budget, the entries that were
//! used least recently go, but never the newest: a value that outweighs the whole budget is then
//! still made once for a run of reads. A cache may sort its keys into groups, and keeps the newest
//! entry of each.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard};

use lru::LruCache;

use super::parallel::lock;
use super::process::PerProcess;

/// How many newest entries one insert passes over. With thousands of groups, passing over them all
/// would make each insert cost as much as the whole cache. The next insert goes on from there.
const MAX_SPARED: usize = 16;

/// Values of type `V` by keys of type `K`, in groups of type `G`. It is made for use in a `static`.
pub(crate) struct WeightedCache<K, V, G = ()> {
    budget: u64,
    group_of: fn(&K) -> G,
    state: PerProcess<Mutex<CacheState<K, V, G>>>,
}

struct CacheState<K, V, G> {
    /// Each value with its weight.
    entries: LruCache<K, (V, u64)>,
    /// The key of each group's newest entry, which is never evicted.
    newest: HashMap<G, K>,
    /// The sum of the entries' weights.
    weight: u64,
}

impl<K, V> WeightedCache<K, V> {
    pub(crate) const fn new(budget: u64) -> Self {
        Self::with_groups(budget, |_| ())
    }
}

impl<K, V, G> WeightedCache<K, V, G> {
    pub(crate) const fn with_groups(budget: u64, group_of: fn(&K) -> G) -> Self {
        Self { budget, group_of, state: PerProcess::new() }
    }
}

impl<K: Clone + Eq + Hash, V: Clone, G: Eq + Hash> WeightedCache<K, V, G> {
    pub(crate) fn get(&self, key: &K) -> Option<V> {
        self.state().entries.get(key).map(|(value, _)| value.clone())
    }

    /// Adds an entry, or replaces its value and weight.
    pub(crate) fn insert(&self, key: K, value: V, weight: u64) {
        self.insert_into(self.state(), key, value, weight);
    }

    /// The value for `key`, which `make` gives if there is none. `make` runs under the lock.
    pub(crate) fn get_or_insert(&self, key: K, weight: u64, make: impl FnOnce() -> V) -> V {
        let mut state = self.state();
        if let Some((value, _)) = state.entries.get(&key) {
            return value.clone();
        }
        let value = make();
        self.insert_into(state, key, value.clone(), weight);
        value
    }

    /// Evicts the entries that `may_go`, but for the `count` that were used last.
    pub(crate) fn keep_latest(&self, count: usize, may_go: impl Fn(&V) -> bool) {
        let mut state = self.state();
        let older = state.entries.iter().skip(count).filter(|(_, (value, _))| may_go(value));
        for key in Vec::from_iter(older.map(|(key, _)| key.clone())) {
            if let Some((_, weight)) = state.entries.pop(&key) {
                state.weight -= weight;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, CacheState<K, V, G>> {
        lock(self.state.get(|| {
            Mutex::new(CacheState {
                entries: LruCache::unbounded(),
                newest: HashMap::new(),
                weight: 0,
            })
        }))
    }

    fn insert_into(
        &self,
        mut state: MutexGuard<CacheState<K, V, G>>,
        key: K,
        value: V,
        weight: u64,
    ) {
        let mut evicted = Vec::new();
        if weight > 0 {
            state.newest.insert((self.group_of)(&key), key.clone());
        }
        state.weight += weight;
        if let Some((old_value, old_weight)) = state.entries.put(key, (value, weight)) {
            state.weight -= old_weight;
            evicted.push(old_value);
        }
        // An entry that weighs nothing stands in for one that is being made, and evicts none.
        let candidates = if weight > 0 { state.entries.len() } else { 0 };
        let mut spared = 0;
        for _ in 0..candidates {
            if state.weight <= self.budget || spared == MAX_SPARED {
                break;
            }
            let Some((key, (value, weight))) = state.entries.pop_lru() else { break };
            if state.newest.get(&(self.group_of)(&key)) == Some(&key) {
                state.entries.put(key, (value, weight));
                spared += 1;
            } else {
                state.weight -= weight;
                evicted.push(value);
            }
        }
        // Freeing memory and closing files need not hold up other threads.
        drop(state);
        drop(evicted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_but_the_latest_can_be_evicted() {
        let cache = WeightedCache::new(5);
        for key in 0..5 {
            cache.insert(key, key, 1);
        }
        cache.get(&0);
        cache.keep_latest(2, |value| *value != 1);
        // Their weight is free again.
        cache.insert(5, 5, 2);
        assert_eq!(Vec::from_iter((0..6).filter_map(|key| cache.get(&key))), [0, 1, 4, 5]);
    }

    #[test]
    fn the_entry_that_was_used_longest_ago_goes_first() {
        let cache = WeightedCache::new(10);
        cache.insert("a", 1, 4);
        cache.insert("b", 2, 4);
        assert_eq!(cache.get_or_insert("a", 4, || 9), 1);
        cache.insert("c", 3, 4);
        assert_eq!(["a", "b", "c"].map(|key| cache.get(&key)), [Some(1), None, Some(3)]);
    }

    #[test]
    fn the_newest_entry_of_each_group_outlives_the_budget() {
        let cache = WeightedCache::with_groups(10, |key: &u32| key % 2);
        for key in 0..4 {
            cache.insert(key, key, 100);
        }
        assert_eq!([0, 1, 2, 3].map(|key| cache.get(&key)), [None, None, Some(2), Some(3)]);
    }
}
