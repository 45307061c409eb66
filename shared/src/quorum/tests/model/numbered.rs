//! Numbers for values that many states share. Hashing is much of the search, so states are kept small.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};

pub(super) type Map<K, V> = HashMap<K, V, BuildHasherDefault<Multiply>>;

/// Several times as fast here as the standard hasher.
#[derive(Default)]
pub(super) struct Multiply(u64);

impl Hasher for Multiply {
    fn write_usize(&mut self, word: usize) {
        self.0 = (self.0 ^ self.0 >> 29 ^ word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn write_u8(&mut self, byte: u8) {
        self.write_usize(byte.into());
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u8(byte));
    }

    fn finish(&self) -> u64 {
        self.0 ^ self.0 >> 32
    }
}

/// Numbers values from 0, in the order in which they are first seen.
pub(super) struct Numbered<T> {
    pub values: Vec<T>,
    numbers: Map<T, usize>,
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub(super) fn new() -> Self {
        Self { values: Vec::new(), numbers: Map::default() }
    }

    pub(super) fn number(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}
