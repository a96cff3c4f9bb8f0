//! The rows of a log, chained by the hash of their partition.

use super::{Head, KeyHash};
use crate::state::{Position, Ring};

/// With this many buckets, most partitions that have no row find their bucket empty.
const BUCKETS_PER_ROW: usize = 4;
const MIN_ROWS: usize = 4;

/// Each bucket has its latest row, and each row the one before it in its bucket.
///
/// Adding a row compares no key and takes no branch. Nothing is ever removed, because a chain ends
/// where the log starts. Both tables hold the low 32 bits of positions.
#[derive(Default)]
pub(crate) struct Chains {
    /// The lengths of both tables are zero or a power of two.
    latest: Vec<u32>,
    earlier: Vec<u32>,
    /// The rows before this position are chained.
    end: Position,
}

impl Chains {
    /// Adds the rows that the log has taken since the last time.
    #[inline]
    pub(super) fn extend(&mut self, log: &Ring<Head>) {
        let (rows, room) = (log.len(), self.earlier.len());
        // A bucket that has been idle for 2^32 rows would seem fresh again.
        let is_aged = self.end >> 30 != log.end() >> 30;
        if rows > room || room > 4096 && rows < room / 16 || is_aged {
            self.reset(log);
        }
        let mask = self.earlier.len().wrapping_sub(1);
        for position in self.end.max(log.start())..log.end() {
            let bucket = self.bucket(log.header(position).partition);
            self.earlier[position as usize & mask] =
                std::mem::replace(&mut self.latest[bucket], position as u32);
        }
        self.end = log.end();
    }

    #[cold]
    fn reset(&mut self, log: &Ring<Head>) {
        let room = log.len().next_power_of_two().max(MIN_ROWS);
        let expired = log.start().wrapping_sub(1) as u32;
        self.latest = vec![expired; room * BUCKETS_PER_ROW];
        self.earlier = vec![expired; room];
        self.end = log.start();
    }

    /// The latest row from `start` on that may be of the partition.
    #[inline]
    pub(super) fn latest(&self, partition: KeyHash, start: Position) -> Option<Position> {
        self.widen(*self.latest.get(self.bucket(partition))?, start)
    }

    /// The row before that one in its chain, unless it lies before `start`.
    #[inline]
    pub(super) fn before(&self, position: Position, start: Position) -> Option<Position> {
        self.widen(self.earlier[position as usize & (self.earlier.len() - 1)], start)
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        (self.latest.len() + self.earlier.len()) * size_of::<u32>()
    }

    #[inline]
    fn widen(&self, low_bits: u32, start: Position) -> Option<Position> {
        let position = start + Position::from(low_bits.wrapping_sub(start as u32));
        (position < self.end).then_some(position)
    }

    #[inline]
    fn bucket(&self, partition: KeyHash) -> usize {
        ((u128::from(partition.scattered()) * self.latest.len() as u128) >> 64) as usize
    }
}
