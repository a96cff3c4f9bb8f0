//! The hash from which a result's id is made.

use fogcep_model::columns::{EventId, ResultId};
use fogcep_model::rules::Version;
use fogcep_model::{Canonical, Time, Value};
use xxhash_rust::xxh3::xxh3_128;

use crate::state::Cell;

/// A running hash of what lies behind a result. The output adds the rule's version, the result's
/// time and its keys. Ids are stored and sent, so neither the hash nor these recipes may change:
///
/// | result | what is added to `Identity::default()` |
/// |---|---|
/// | of a pattern | `event(variable, id)` for each bound event, by variable and then in order |
/// | of a query at an event | `event(branch, id)`; then for the n-th join `event(n, id)` of the partner, or `value` of each key column of the table's row, or nothing without a partner |
/// | of a window that closes | nothing |
/// | of an alarm | `word` of 0, 1 or 2 for raised, reminder or cleared; then, if an event gave it at once, `event(branch, id)` |
///
/// A rule that reads other rules names its results by their content instead: see `content.rs`.
///
/// The hash has two independent halves of folded multiplications. That costs a few cycles a word,
/// and is no defence against someone who chooses events to make ids collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity(pub(crate) u64, pub(crate) u64);

impl Default for Identity {
    fn default() -> Self {
        Self(0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344)
    }
}

impl Identity {
    #[inline]
    #[must_use]
    pub(crate) fn word(self, word: u64) -> Self {
        self.words(word, word)
    }

    /// Adds an event in the role of that number.
    #[inline]
    #[must_use]
    pub(crate) fn event(self, role: usize, id: EventId) -> Self {
        let rank = (role as u64) << 32 | u64::from(id.ordinal);
        self.word(id.time.micros() as u64).word(id.origin.digest() ^ rank)
    }

    #[must_use]
    pub(crate) fn value(self, value: &Value) -> Self {
        self.cell(&value.into())
    }

    /// Adds a cell, with the same effect as [`Identity::value`] has for its value.
    #[inline(always)]
    #[must_use]
    pub(crate) fn cell(self, cell: &Cell) -> Self {
        match cell {
            Cell::Int(int) => self.word(*int as u64),
            _ => self.any_cell(cell),
        }
    }

    fn any_cell(self, cell: &Cell) -> Self {
        match cell {
            Cell::Int(int) => self.word(*int as u64),
            Cell::Float(float) => self.word((float + 0.0).to_bits()),
            // Every number adds the same word to both halves, so null differs from all of them.
            Cell::Null => self.words(0, 1),
            Cell::Short(..) | Cell::Long(_) => self.bytes(cell.text_bytes().unwrap_or_default()),
            Cell::Other(value) => self.bytes(&value.canonical()),
        }
    }

    #[inline]
    pub(super) fn finish(self, version: Version, time: Time) -> ResultId {
        let Self(high, low) = self.word(time.micros() as u64).word(version.0);
        ResultId(u128::from(high) << 64 | u128::from(low))
    }

    fn bytes(self, bytes: &[u8]) -> Self {
        let hash = xxh3_128(bytes);
        self.words((hash >> 64) as u64, hash as u64)
    }

    #[inline]
    fn words(self, first: u64, second: u64) -> Self {
        let fold = |word: u64, factor: u64| {
            let product = u128::from(word) * u128::from(factor);
            (product >> 64) as u64 ^ product as u64
        };
        Self(
            fold(self.0 ^ first, 0x9e37_79b9_7f4a_7c15),
            fold(self.1.wrapping_add(second), 0xc0ac_29b7_c97c_50dd),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use fogcep_model::columns::Origin;

    #[test]
    fn neighbouring_results_differ_in_both_halves() {
        let mut halves = HashSet::new();
        for n in 0..20_000 {
            let time = Time::from_micros(n / 100);
            let id = EventId { time, origin: Origin::default(), ordinal: (n % 10) as u32 };
            let identity = Identity::default().event(0, id).cell(&Cell::Int(n / 10 % 10));
            let ResultId(id) = identity.finish(Version(7), time);
            assert!(halves.insert(id as u64) && halves.insert((id >> 64) as u64));
        }
    }
}
