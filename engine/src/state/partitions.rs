//! A row for each key.

use fogcep_model::Type;

use super::{Cell, Keys, Rows};
use crate::snapshot::{Kind, Loader, Restored, Saver, put};

/// What a rule remembers of every key that it has ever seen.
#[derive(Clone, Debug)]
pub(crate) struct Partitions {
    keys: Keys,
    key_types: Vec<Type>,
    row_types: Vec<Type>,
    pub(crate) rows: Rows,
}

impl Partitions {
    pub(crate) fn new(key_types: Vec<Type>, row_types: Vec<Type>) -> Self {
        Self {
            keys: Keys::new(key_types.len()),
            rows: Rows::new(row_types.len()),
            key_types,
            row_types,
        }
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

    pub(crate) fn save(&self, kind: Kind, saver: &mut Saver<'_>) {
        for (slot, key) in self.keys.iter() {
            saver.key(kind, 0, key, |entry| put(self.rows.get(slot as usize), &mut entry.cells));
        }
    }

    pub(crate) fn restore(&mut self, kind: Kind, loader: &mut Loader<'_>) -> Restored {
        loader.each(kind, 0, &self.key_types, |stored| {
            let slot = self.keys.restore(&stored.key)?;
            stored.cells.row(&self.row_types).map(|row| self.rows.set(slot as usize, &row))
        })
    }
}
