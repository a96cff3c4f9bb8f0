//! A sorted multiset, for percentiles and distinct counts.

use std::collections::BTreeMap;

use crate::state::Cell;

/// The size of a B-tree's entry, with its share of the partly empty nodes.
pub(super) const ENTRY_BYTES: usize = 48;

/// Adding and removing cost O(log n). So does finding a rank near the last one that was asked for,
/// which is what a moving percentile does.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bag {
    pub(super) counts: BTreeMap<Cell, u64>,
    len: u64,
    /// The value last found by rank, or null.
    cursor: Cell,
    /// How many values are less than the cursor.
    below_cursor: u64,
    heap_bytes: usize,
}

impl Bag {
    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn distinct(&self) -> usize {
        self.counts.len()
    }

    pub(super) fn least(&self) -> Option<&Cell> {
        self.counts.keys().next()
    }

    pub(super) fn greatest(&self) -> Option<&Cell> {
        self.counts.keys().next_back()
    }

    pub(super) fn add(&mut self, value: &Cell, times: u64) {
        self.len += times;
        self.below_cursor += if *value < self.cursor { times } else { 0 };
        if let Some(count) = self.counts.get_mut(value) {
            *count += times;
        } else {
            let value = value.clone();
            self.heap_bytes += value.heap_bytes();
            self.counts.insert(value, times);
        }
    }

    pub(super) fn remove(&mut self, value: &Cell) {
        self.len -= 1;
        self.below_cursor -= u64::from(*value < self.cursor);
        let count = self.counts.get_mut(value).expect("only what was added is removed");
        *count -= 1;
        if *count == 0 {
            let freed = self.counts.remove_entry(value).map_or(0, |(own, _)| own.heap_bytes());
            self.heap_bytes = self.heap_bytes.saturating_sub(freed);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.counts.iter().for_each(|(value, &count)| self.add(value, count));
    }

    /// The value that has `rank` others before it.
    pub(super) fn nth(&mut self, rank: u64) -> &Cell {
        let found = if rank < self.below_cursor {
            self.counts.range(..&self.cursor).rfind(|&(_, count)| {
                self.below_cursor -= count;
                self.below_cursor <= rank
            })
        } else {
            self.counts.range(&self.cursor..).find(|&(_, count)| {
                let is_beyond = self.below_cursor + count <= rank;
                self.below_cursor += if is_beyond { *count } else { 0 };
                !is_beyond
            })
        };
        let (value, _) = found.expect("the rank is less than the length");
        self.cursor.clone_from(value);
        value
    }

    pub(super) fn memory_bytes(&self) -> usize {
        // Even one value takes a whole node.
        size_of::<Self>() + (self.counts.len() + 6) * ENTRY_BYTES + self.heap_bytes
    }
}
