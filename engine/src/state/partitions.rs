//! A row for each key.

use serde::{Deserialize, Serialize};

use super::{Cell, Keys, Rows};

/// What a rule remembers of every key that it has ever seen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Partitions {
    keys: Keys,
    pub(crate) rows: Rows,
}

impl Partitions {
    pub(crate) fn new(key_width: usize, row_width: usize) -> Self {
        Self { keys: Keys::new(key_width), rows: Rows::new(row_width) }
    }

    /// The number of the key's row, which starts as nulls.
    #[inline]
    pub(crate) fn slot(&mut self, key: &[Cell]) -> usize {
        self.keys.insert(key).0 as usize
    }

    pub(crate) fn forget(&mut self, key: &[Cell]) {
        if let Some(slot) = self.keys.remove_key(key) {
            self.rows.clear(slot as usize);
        }
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.keys.memory_bytes() + self.rows.memory_bytes()
    }
}
