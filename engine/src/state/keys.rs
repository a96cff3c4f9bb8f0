//! Maps keys to dense numbers.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;

use fogcep_model::columns::{Column, Data};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::{SmallVec, smallvec};

use super::{Cell, Rows, vec_bytes};
use crate::snapshot::{Restored, ensure};

/// The number of a key while it is held: an index into its owner's vectors of state.
pub(crate) type Slot = u32;

/// Gives each key a slot. A new key takes one that was freed, or else the next number.
///
/// Slots depend only on the order of the calls, never on the hasher's seed.
#[derive(Clone, Debug)]
pub(crate) struct Keys {
    table: HashTable<Slot>,
    hasher: RandomState,
    keys: Rows,
    free: Vec<Slot>,
}

impl Keys {
    /// Keys have `width` cells. With a width of zero there is one key.
    pub(crate) fn new(width: usize) -> Self {
        let (table, hasher) = (HashTable::new(), RandomState::default());
        Self { table, hasher, keys: Rows::new(width), free: Vec::new() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }

    #[inline(always)]
    pub(crate) fn find(&self, key: &[Cell]) -> Option<Slot> {
        match key {
            &[Cell::Int(int)] if self.keys.width() == 1 => self.find_int(int),
            _ => self.find_any(key),
        }
    }

    #[inline(always)]
    fn find_int(&self, int: i64) -> Option<Slot> {
        let is_it = |&slot: &Slot| self.keys.nth(slot as usize).int() == Some(int);
        self.table.find(self.hasher.hash_one(int), is_it).copied()
    }

    #[inline]
    fn find_text(&self, text: &[u8]) -> Option<Slot> {
        let mut state = self.hasher.build_hasher();
        state.write(text);
        let is_it = |&slot: &Slot| self.keys.nth(slot as usize).text_bytes() == Some(text);
        self.table.find(state.finish(), is_it).copied()
    }

    fn find_any(&self, key: &[Cell]) -> Option<Slot> {
        match key {
            [only] if self.keys.width() == 1 && only.text_bytes().is_some() => {
                self.find_text(only.text_bytes()?)
            }
            _ => self.table.find(hash(&self.hasher, key), |&slot| self.key(slot) == key).copied(),
        }
    }

    /// The key's slot, and whether the key is new.
    #[inline(always)]
    pub(crate) fn insert(&mut self, key: &[Cell]) -> (Slot, bool) {
        match self.find(key) {
            Some(slot) => (slot, false),
            None => (self.insert_new(key), true),
        }
    }

    /// Inserts a key from a checkpoint, where each key stands once.
    pub(crate) fn restore(&mut self, key: &[Cell]) -> Restored<Slot> {
        let (slot, is_new) = self.insert(key);
        ensure(is_new).map(|()| slot)
    }

    /// Each key with its slot, in an order that differs from run to run.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Slot, &[Cell])> {
        self.table.iter().map(|&slot| (slot, self.key(slot)))
    }

    /// Fills `slots` with the slot of the key in each of those rows, and inserts the keys that are
    /// new.
    pub(crate) fn insert_all(
        &mut self,
        columns: &[Column],
        rows: Range<usize>,
        slots: &mut Vec<Slot>,
    ) {
        let mut key: SmallVec<[Cell; 4]> = smallvec![Cell::Null; columns.len()];
        let mut insert = |keys: &mut Self, row: usize| {
            key.iter_mut().zip(columns).for_each(|(cell, column)| cell.load(column, row));
            keys.insert(&key).0
        };
        slots.clear();
        slots.resize(rows.len(), 0);
        match columns {
            [Column { data: Data::Int(ints), nulls }] if nulls.is_empty() => {
                for (slot, row) in slots.iter_mut().zip(rows) {
                    *slot = self
                        .find_int(ints[row])
                        .unwrap_or_else(|| self.insert_new(&[Cell::Int(ints[row])]));
                }
            }
            [Column { data: Data::Text(texts), nulls }] if nulls.is_empty() => {
                for (slot, row) in slots.iter_mut().zip(rows) {
                    *slot = self
                        .find_text(texts.get(row).as_bytes())
                        .unwrap_or_else(|| insert(self, row));
                }
            }
            _ => slots.iter_mut().zip(rows).for_each(|(slot, row)| *slot = insert(self, row)),
        }
    }

    /// One more than the greatest slot that has been in use.
    #[inline]
    pub(crate) fn slot_count(&self) -> usize {
        self.len() + self.free.len()
    }

    fn insert_new(&mut self, key: &[Cell]) -> Slot {
        let slot = self.free.pop().unwrap_or(self.table.len() as Slot);
        self.keys.set(slot as usize, key);
        self.index(slot);
        slot
    }

    fn index(&mut self, slot: Slot) {
        let hash_of = |slot: &Slot| hash(&self.hasher, self.keys.get(*slot as usize));
        self.table.insert_unique(hash_of(&slot), slot, hash_of);
    }

    /// Frees a slot that is in use.
    pub(crate) fn remove(&mut self, slot: Slot) {
        let entry = self.table.find_entry(hash(&self.hasher, self.key(slot)), |&own| own == slot);
        entry.expect("the slot is in use").remove();
        self.free.push(slot);
    }

    /// Frees the key's slot if it has one, and returns it.
    pub(crate) fn remove_key(&mut self, key: &[Cell]) -> Option<Slot> {
        self.find(key).inspect(|&slot| self.remove(slot))
    }

    /// The first slot in use that is not before `first`.
    pub(crate) fn first_from(&self, first: Slot) -> Option<Slot> {
        let mut slots = first..self.slot_count() as Slot;
        slots.find(|&slot| self.free.is_empty() || self.find(self.key(slot)) == Some(slot))
    }

    /// Frees every slot. New keys then take them in order from 0.
    pub(crate) fn clear(&mut self) {
        self.table.clear();
        self.free.clear();
    }

    #[inline]
    pub(crate) fn key(&self, slot: Slot) -> &[Cell] {
        self.keys.get(slot as usize)
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        // A bucket has a control byte, and an eighth of the buckets stay empty.
        let table_bytes = self.table.capacity() * (size_of::<Slot>() + 2);
        table_bytes + self.keys.memory_bytes() + vec_bytes(&self.free)
    }
}

#[inline]
fn hash(hasher: &RandomState, key: &[Cell]) -> u64 {
    let mut state = hasher.build_hasher();
    for cell in key {
        cell.hash(&mut state);
    }
    state.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_slot_is_taken_again() {
        let mut keys = Keys::new(1);
        for n in 0..3 {
            assert_eq!(keys.insert(&[Cell::Int(n.into())]), (n, true));
        }
        keys.remove(1);

        assert_eq!(keys.find(&[Cell::Int(1)]), None);
        assert_eq!(keys.insert(&[Cell::Int(2)]), (2, false));
        assert_eq!(keys.insert(&[Cell::Null]), (1, true));
        assert_eq!(keys.insert(&[Cell::Int(9)]), (3, true));
    }
}
