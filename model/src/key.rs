//! Partition keys: their one encoding, their stable hash, and their key group.
//!
//! All three are the same on every machine and in every release, because they are sent and stored.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use crate::canonical::{write_varint, zigzag};
use crate::columns::{Data, Events};
use crate::{Canonical, Value};

/// A key's values as bytes. Two keys of the same types are equal if and only if their bytes are.
pub type Key = SmallVec<[u8; 16]>;

/// One value of a key, in the form in which a column holds it.
#[derive(Clone, Copy, Debug)]
pub enum KeyPart<'a> {
    /// No value.
    Null,
    /// An INT, a BOOL, a TIME or a duration.
    Int(i64),
    /// A FLOAT.
    Float(f64),
    /// The bytes of a TEXT.
    Text(&'a [u8]),
    /// A value of any other type.
    Other(&'a Value),
}

impl<'a> KeyPart<'a> {
    /// The value in one row and column.
    #[inline]
    pub fn at(events: &'a Events, row: usize, column: usize) -> Self {
        let column = &events.columns[column];
        match &column.data {
            _ if column.is_null(row) => Self::Null,
            Data::Int(ints) => Self::Int(ints[row]),
            Data::Float(floats) => Self::Float(floats[row]),
            Data::Text(texts) => Self::Text(texts.get(row).as_bytes()),
            Data::Other(values) => (&values[row]).into(),
            Data::Absent => Self::Null,
        }
    }

    /// A first byte of 0 stands for null, so small numbers and short texts need no tag.
    fn write(self, key: &mut Key) {
        match self {
            Self::Null => key.push(0),
            Self::Int(int) => write_varint(u128::from(zigzag(int)) + 1, key),
            Self::Float(float) => Self::Int(float_bits(float) as i64).write(key),
            Self::Text(text) => {
                write_varint(text.len() as u128 + 1, key);
                key.extend_from_slice(text);
            }
            Self::Other(Value::Point(point)) => [point.latitude, point.longitude]
                .map(Self::Float)
                .iter()
                .for_each(|it| it.write(key)),
            Self::Other(value) => key.extend(value.canonical()),
        }
    }
}

impl<'a> From<&'a Value> for KeyPart<'a> {
    #[inline]
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Int(int) => Self::Int(*int),
            Value::Bool(truth) => Self::Int((*truth).into()),
            Value::Time(time) => Self::Int(time.micros()),
            Value::Duration(duration) => Self::Int(duration.micros()),
            Value::Float(float) => Self::Float(*float),
            Value::Text(text) => Self::Text(text.as_bytes()),
            _ => Self::Other(value),
        }
    }
}

/// Adding zero turns -0.0 into 0.0, since the two are one key.
#[inline]
fn float_bits(float: f64) -> u64 {
    (float + 0.0).to_bits()
}

/// The key that consists of those values.
pub fn encode<'a>(parts: impl IntoIterator<Item = impl Into<KeyPart<'a>>>) -> Key {
    let mut key = Key::new();
    parts.into_iter().for_each(|part| part.into().write(&mut key));
    key
}

/// The key that one row has in those columns.
pub fn key_of(events: &Events, columns: &[usize], row: usize) -> Key {
    encode(columns.iter().map(|&column| KeyPart::at(events, row, column)))
}

/// 128 bits that stand for a key, and are trusted not to collide as a result's id is.
///
/// A single number is its own hash, so the commonest keys cost nothing to hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyHash(pub u64, pub u64);

impl KeyHash {
    /// The hash of no values, which is the one key of a rule without keys.
    pub const NONE: Self = Self(0, 1);

    /// The hash of the key that consists of those values.
    #[inline]
    pub fn of<'a>(parts: impl IntoIterator<Item = impl Into<KeyPart<'a>>>) -> Self {
        parts.into_iter().fold(Self::NONE, |hash, part| hash.and(part.into()))
    }

    /// The hash of this key with one more value.
    #[inline]
    #[must_use]
    pub fn and(self, part: KeyPart<'_>) -> Self {
        let next = match part {
            KeyPart::Null => Self(0, 2),
            KeyPart::Int(int) => Self(int as u64, 0),
            KeyPart::Float(float) => Self(float_bits(float), 0),
            KeyPart::Text(text) => Self::of_bytes(text),
            KeyPart::Other(value) => Self::of_other(value),
        };
        if self == Self::NONE { next } else { self.then(next) }
    }

    /// A word whose high bits are well mixed. It is quick, and no defence against chosen keys.
    #[inline]
    pub fn scattered(self) -> u64 {
        (self.0 ^ self.1.rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// The group that the key belongs to.
    #[inline]
    pub fn group(self) -> KeyGroup {
        KeyGroup((self.scattered() >> 56) as u8)
    }

    fn of_other(value: &Value) -> Self {
        match value {
            Value::Point(point) => Self(float_bits(point.latitude), float_bits(point.longitude)),
            _ => Self::of_bytes(&value.canonical()),
        }
    }

    fn then(self, next: Self) -> Self {
        Self::of_bytes([self.0, self.1, next.0, next.1].map(u64::to_le_bytes).as_flattened())
    }

    #[inline]
    fn of_bytes(bytes: &[u8]) -> Self {
        let digest = xxh3_128(bytes);
        Self(digest as u64, (digest >> 64) as u64)
    }
}

impl Hash for KeyHash {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from(self.1) << 64 | u128::from(self.0));
    }
}

/// One of the fixed number of groups into which keys fall. State is stored by key group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyGroup(pub u8);

impl KeyGroup {
    /// How many groups there are.
    pub const COUNT: usize = 256;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::{EventId, Origin};
    use crate::{Field, Point, Time, Type};

    #[test]
    fn a_key_is_the_same_from_a_row_as_from_its_values() {
        let point = Value::Point(Point { latitude: -0.0, longitude: 1.0 });
        let values = [7.into(), "f1".into(), true.into(), (-0.0).into(), point, Value::Null];
        let types = [Type::Int, Type::Text, Type::Bool, Type::Float, Type::Point, Type::Time];
        let mut events =
            Events::new("s".into(), types.map(|ty| Field { name: "".into(), ty }).into());
        events.push(EventId { time: Time::MIN, origin: Origin::default(), ordinal: 0 }, &values);
        let row = || (0..6).map(|column| KeyPart::at(&events, 0, column));
        assert_eq!(encode(row()), encode(&values));
        assert_eq!(KeyHash::of(row()), KeyHash::of(&values));
        assert_eq!(key_of(&events, &[0, 1, 2, 3, 5], 0)[..], [15, 3, b'f', b'1', 3, 1, 0]);
    }

    #[test]
    fn keys_keep_their_groups_and_spread_over_all_of_them() {
        let group = |value: Value| KeyHash::of([&value]).group().0;
        assert_eq!([1.into(), "freezer-07".into(), Value::Null].map(group), [158, 3, 254]);
        let mut sizes = [0; KeyGroup::COUNT];
        for n in 0..12_800 {
            sizes[usize::from(group(n.into()))] += 1;
            sizes[usize::from(group(format!("store-{n}").into()))] += 1;
        }
        assert!(sizes.iter().all(|size| (70..130).contains(size)), "{sizes:?}");
    }
}
