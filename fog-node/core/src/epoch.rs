//! Epochs, which order coordinators so that a node can refuse the orders of a replaced one.
//!
//! No clock takes part, because a restored coordinator may run on a machine whose clock is behind.
//! Instead each node reports the epoch of its orders. A coordinator that meets another's epoch
//! outbids it, and lists that coordinator as superseded. A coordinator that finds itself listed
//! does not bid, and so stays fenced.

use fogcep_proto::{self as proto, message};

/// An epoch lists at most this many superseded coordinators. The oldest are forgotten.
const MAX_SUPERSEDED: usize = 16;
/// A number further ahead than this is not adopted, or a stolen node could use up all numbers.
/// Listing its coordinator as superseded is enough to replace it.
const MAX_LEAD: u64 = 1 << 20;

/// One coordinator's term of office. A greater epoch replaces a lesser one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch {
    number: u64,
    coordinator: u64,
    superseded: Vec<u64>,
}

message! {
    Epoch as proto::Epoch { number, coordinator, superseded }
}

impl Epoch {
    /// The first epoch of a coordinator. Its id must change when it is wiped or restored.
    pub fn first(coordinator: u64) -> Self {
        Self { number: 1, coordinator, superseded: Vec::new() }
    }

    /// The epoch that the coordinator with this id goes on with, given the one on its disk.
    #[must_use]
    pub fn resumed_by(self, coordinator: u64) -> Self {
        if self.coordinator == coordinator {
            return self;
        }
        let mut restored = Self { number: self.number, ..Self::first(coordinator) };
        restored.outbid(&self);
        restored
    }

    /// The same epoch without its list, so that it fences no other coordinator for good.
    #[must_use]
    pub fn superseding_none(&self) -> Self {
        Self { superseded: Vec::new(), ..*self }
    }

    /// Whether `other` has replaced this coordinator.
    ///
    /// Two coordinators may each have taken nodes from the other. Neither is then superseded, so
    /// that whichever is left can take all nodes.
    pub fn is_superseded_by(&self, other: &Self) -> bool {
        if other.coordinator == self.coordinator {
            // A copy of this coordinator's folder has gone further.
            return other.number > self.number;
        }
        other.lists(self) && !self.lists(other)
    }

    /// Whether a node that holds orders of the epoch `held` may take orders of this one.
    pub(crate) fn may_follow(&self, held: &Self) -> bool {
        held.is_superseded_by(self) || self >= held && !self.is_superseded_by(held)
    }

    /// Outbids the epoch that a node reports, if needed and allowed, and returns whether it did.
    pub fn meet(&mut self, other: &Self) -> bool {
        let is_rival = other.coordinator != self.coordinator && !self.is_superseded_by(other);
        let outbids = is_rival && (!self.lists(other) || other > self && self.can_pass(other));
        if outbids {
            self.outbid(other);
        }
        outbids
    }

    fn can_pass(&self, other: &Self) -> bool {
        other.number.saturating_sub(self.number) <= MAX_LEAD
    }

    fn lists(&self, other: &Self) -> bool {
        self.superseded.contains(&other.coordinator)
    }

    fn outbid(&mut self, other: &Self) {
        self.number = self.number.max(if self.can_pass(other) { other.number } else { 0 }) + 1;
        let inherited = other.superseded.iter().rev().take(MAX_SUPERSEDED).rev();
        for &id in inherited.chain([&other.coordinator]).filter(|&&id| id != self.coordinator) {
            self.superseded.retain(|&known| known != id);
            self.superseded.push(id);
        }
        self.superseded.drain(..self.superseded.len().saturating_sub(MAX_SUPERSEDED));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coordinators_that_took_nodes_from_each_other_can_both_take_them_back() {
        let (mut one, mut other) = (Epoch::first(1), Epoch::first(2));
        assert!(one.meet(&Epoch::first(2)) && other.meet(&Epoch::first(1)));
        assert!(one < other && !other.meet(&one));
        assert!(one.meet(&other) && one > other && !one.is_superseded_by(&other));
    }

    #[test]
    fn forged_epochs_use_up_neither_the_numbers_nor_memory() {
        let mut own = Epoch::first(0);
        let forged = Epoch { number: u64::MAX, ..Epoch::first(1) };
        assert!(own.meet(&forged) && own.may_follow(&forged) && !own.meet(&forged));
        assert!(own.meet(&Epoch { superseded: (2..1000).collect(), ..Epoch::first(1000) }));
        assert_eq!(own, Epoch { number: 3, coordinator: 0, superseded: (985..=1000).collect() });
    }
}
