//! Indexes the rows of a log by partition and by the values that equalities look for.

use std::sync::Arc;

use super::{Held, Lease, Lists, Term};
use crate::state::Position;

/// Asking whether an index is still held costs a cache miss, so it is done rarely.
const ROWS_BETWEEN_CHECKS: u64 = 256;

/// One side of each equality, with the place in a row of the event that it reads.
pub(crate) type Terms = Vec<(usize, Arc<Term>)>;

/// An index is derived from its log, and is rebuilt when a reader needs it again.
pub(crate) struct Index {
    pub(super) terms: Terms,
    pub(super) lists: Lists,
    /// The rows before this position are indexed.
    pub(super) seen: Position,
    lease: Lease,
    is_used: bool,
}

impl Index {
    pub(super) fn clear(&mut self) {
        (self.lists, self.seen) = (Lists::new(1), 0);
    }
}

#[derive(Default)]
pub(crate) struct Indexes(Vec<Index>);

impl Indexes {
    pub(super) fn hold(&mut self, terms: Terms) -> Held {
        let is_alike = |index: &Index| {
            let alike =
                |((i, a), (j, b)): (&(_, Arc<Term>), &(_, Arc<Term>))| i == j && a.expr == b.expr;
            index.terms.len() == terms.len() && index.terms.iter().zip(&terms).all(alike)
        };
        let number = self.0.iter().position(is_alike).unwrap_or_else(|| {
            self.0.push(Index {
                terms,
                lists: Lists::new(1),
                seen: 0,
                lease: Lease::default(),
                is_used: true,
            });
            self.0.len() - 1
        });
        self.0[number].is_used = true;
        self.0[number].lease.hold(number)
    }

    #[inline]
    pub(super) fn lists(&self, index: &Held) -> &Lists {
        &self.0[index.number].lists
    }

    /// The indexes that have a holder, for a log that ends at `end`. The others are emptied soon.
    #[inline]
    pub(super) fn in_use(&mut self, end: Position) -> impl Iterator<Item = &mut Index> {
        self.0.iter_mut().filter_map(move |index| {
            let is_due = index.seen / ROWS_BETWEEN_CHECKS != end / ROWS_BETWEEN_CHECKS;
            if index.is_used && is_due && index.lease.holders() == 0 {
                index.is_used = false;
                index.clear();
            }
            index.is_used.then_some(index)
        })
    }

    pub(super) fn clear(&mut self) {
        self.0.iter_mut().for_each(Index::clear);
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        self.0.iter().map(|index| index.lists.memory_bytes()).sum()
    }
}
