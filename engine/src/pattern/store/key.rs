//! What events are filed under.

use std::hash::{Hash, Hasher};

use fogcep_model::{Point, Value};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::state::Cell;

/// Stands for a list of values: a partition's keys, and then perhaps one side of some equalities.
///
/// One number is its own key. Anything else is a 128-bit digest, which is trusted as the id of a
/// result is. So keys need no table that would have to forget them. They are stored in checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::pattern) struct Key(u64, u64);

impl Key {
    /// No values: the one partition of a rule without `PARTITION BY`.
    pub(in crate::pattern) const NONE: Self = Self(0, 1);

    #[inline]
    pub(in crate::pattern) fn number(number: u64) -> Self {
        Self(number, 0)
    }

    /// With one more value, unless that is null.
    #[inline]
    pub(in crate::pattern) fn and(self, cell: &Cell) -> Option<Self> {
        let next = match cell {
            Cell::Int(int) => Self::number(*int as u64),
            // Adding zero turns -0.0 into 0.0.
            Cell::Float(float) => Self::number((float + 0.0).to_bits()),
            Cell::Null => return None,
            Cell::Short(..) | Cell::Long(_) => Self::digest(cell.text_bytes()?),
            Cell::Other(value) => Self::of_other(value),
        };
        Some(if self == Self::NONE { next } else { self.then(next) })
    }

    /// A hash whose high bits are good. It is quick, and no defence against chosen keys.
    #[inline]
    pub(super) fn scattered(self) -> u64 {
        (self.0 ^ self.1.rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    fn of_other(value: &Value) -> Self {
        match value {
            Value::Point(Point { latitude, longitude }) => {
                Self((latitude + 0.0).to_bits(), (longitude + 0.0).to_bits())
            }
            _ => Self::digest(&postcard::to_stdvec(value).unwrap_or_default()),
        }
    }

    fn then(self, next: Self) -> Self {
        Self::digest([self.0, self.1, next.0, next.1].map(u64::to_le_bytes).as_flattened())
    }

    #[inline]
    fn digest(bytes: &[u8]) -> Self {
        let digest = xxh3_128(bytes);
        Self(digest as u64, (digest >> 64) as u64)
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from(self.1) << 64 | u128::from(self.0));
    }
}
