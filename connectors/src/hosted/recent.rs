//! A map that forgets what has not been used lately.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;

use super::lock;

/// At least this many of the latest entries are kept, and at most twice as many.
const KEPT: usize = 10_000;

/// A board keeps one from card to the version that `read` last saw, or that our own write made, and sets
/// `Hint::changed` to `!recent.holds(card, version)`. Forgetting costs one more read and nothing else.
pub struct Recent<K, V> {
    /// The newer generation, then the older.
    generations: Mutex<(HashMap<K, V>, HashMap<K, V>)>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { generations: Mutex::default() }
    }
}

impl<K: Eq + Hash, V: Clone> Recent<K, V> {
    /// Gives the value that it replaces.
    pub fn insert(&self, key: K, value: V) -> Option<V> {
        let (newer, older) = &mut *lock(&self.generations);
        let before = newer.remove(&key).or_else(|| older.remove(&key));
        if newer.len() >= KEPT {
            *older = std::mem::take(newer);
        }
        newer.insert(key, value);
        before
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let (newer, older) = &*lock(&self.generations);
        newer.get(key).or_else(|| older.get(key)).cloned()
    }

    pub fn remove(&self, key: &K) -> Option<V> {
        let (newer, older) = &mut *lock(&self.generations);
        newer.remove(key).or_else(|| older.remove(key))
    }

    pub fn holds(&self, key: &K, value: &V) -> bool
    where
        V: PartialEq,
    {
        self.get(key).as_ref() == Some(value)
    }
}
