//! Tracks which nodes have work to do in a step.

use crate::filter::Subscribers;

/// The woken nodes of a pipeline, and what its filters have counted for each.
pub(super) struct Agenda {
    /// A bit for each node.
    woken: Vec<u64>,
    pub(super) counts: Vec<FilterCounts>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct FilterCounts {
    pub(super) events: u64,
    pub(super) faults: u64,
}

impl Agenda {
    pub(super) fn new(node_count: usize) -> Self {
        let counts = vec![FilterCounts::default(); node_count];
        Self { woken: vec![0; node_count.div_ceil(64)], counts }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.woken.iter().all(|&word| word == 0)
    }

    #[inline]
    pub(super) fn add(&mut self, node: usize) {
        self.woken[node / 64] |= 1 << (node % 64);
    }

    /// Removes and returns the first woken node that is not before `first`.
    #[inline]
    pub(super) fn take_from(&mut self, first: usize) -> Option<usize> {
        let mut mask = u64::MAX << (first % 64);
        for (index, word) in self.woken.iter_mut().enumerate().skip(first / 64) {
            if *word & mask != 0 {
                let bit = (*word & mask).trailing_zeros() as usize;
                *word ^= 1 << bit;
                return Some(index * 64 + bit);
            }
            mask = u64::MAX;
        }
        None
    }
}

impl Subscribers for Agenda {
    #[inline]
    fn wake(&mut self, node: usize, rows: usize) {
        self.add(node);
        self.counts[node].events += rows as u64;
    }

    fn count_faults(&mut self, node: usize, faults: u64) {
        self.counts[node].faults += faults;
    }
}
