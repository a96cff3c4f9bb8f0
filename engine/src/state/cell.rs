//! One value of a buffered row.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use fogcep_model::columns::{Column, Data, value_bytes};
use fogcep_model::key::{KeyHash, KeyPart};
use fogcep_model::{Duration, Time, Type, Value};

const SHORT_TEXT_BYTES: usize = 14;

/// A value in two words. Numbers and short texts need no other memory, and a cell that is
/// overwritten reuses what it has. Its type is known from the plan.
///
/// `Eq`, `Ord` and `Hash` are those of a key, as for [`Value`].
#[derive(Debug, Default)]
pub(crate) enum Cell {
    #[default]
    Null,
    /// An INT, a BOOL as 0 or 1, or a time or a duration in microseconds.
    Int(i64),
    Float(f64),
    /// A text's length and bytes.
    Short(u8, [u8; SHORT_TEXT_BYTES]),
    #[allow(clippy::box_collection, reason = "keeps the cell two words wide")]
    Long(Box<String>),
    /// A point, bytes, a list or a record.
    Other(Box<Value>),
}

impl Cell {
    #[inline]
    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub(crate) fn int(&self) -> Option<i64> {
        if let Self::Int(int) = self { Some(*int) } else { None }
    }

    #[inline]
    pub(crate) fn float(&self) -> Option<f64> {
        if let Self::Float(float) = self { Some(*float) } else { None }
    }

    /// A text's bytes, which are cheaper to get than [`Cell::text`].
    #[inline]
    pub(crate) fn text_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Short(length, bytes) => Some(&bytes[..usize::from(*length)]),
            Self::Long(text) => Some(text.as_bytes()),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Long(text) => Some(text),
            _ => std::str::from_utf8(self.text_bytes()?).ok(),
        }
    }

    #[inline]
    pub(crate) fn set_text(&mut self, text: &str) {
        match self {
            Self::Long(own) => text.clone_into(own),
            _ if text.len() > SHORT_TEXT_BYTES => *self = Self::Long(Box::new(text.into())),
            _ => {
                let mut bytes = [0; SHORT_TEXT_BYTES];
                bytes[..text.len()].copy_from_slice(text.as_bytes());
                *self = Self::Short(text.len() as u8, bytes);
            }
        }
    }

    /// Overwrites the cell with that row of the column.
    #[inline(always)]
    pub(crate) fn load(&mut self, column: &Column, row: usize) {
        match (&mut *self, &column.data) {
            (Self::Int(own), Data::Int(ints)) if column.nulls.is_empty() => *own = ints[row],
            (Self::Float(own), Data::Float(all)) if column.nulls.is_empty() => *own = all[row],
            _ => self.load_any(column, row),
        }
    }

    /// Overwrites the cell with a number, which is cheapest if it held one.
    #[inline(always)]
    pub(crate) fn set_int(&mut self, int: i64) {
        match self {
            Self::Int(own) => *own = int,
            _ => *self = Self::Int(int),
        }
    }

    fn load_any(&mut self, column: &Column, row: usize) {
        match &column.data {
            _ if column.nulls.contains(row) => *self = Self::Null,
            Data::Int(ints) => *self = Self::Int(ints[row]),
            Data::Float(floats) => *self = Self::Float(floats[row]),
            Data::Text(texts) => self.set_text(texts.get(row)),
            Data::Other(values) => self.set_other(&values[row]),
            Data::Absent => *self = Self::Null,
        }
    }

    fn set_other(&mut self, value: &Value) {
        match self {
            Self::Other(own) => **own = value.clone(),
            _ => *self = Self::Other(Box::new(value.clone())),
        }
    }

    /// Appends the value to a column of its type.
    #[inline(always)]
    pub(crate) fn append_to(&self, column: &mut Column) {
        match (self, &mut column.data) {
            (Self::Int(int), Data::Int(ints)) => ints.push(*int),
            (Self::Float(float), Data::Float(floats)) => floats.push(*float),
            _ => self.append_any_to(column),
        }
    }

    fn append_any_to(&self, column: &mut Column) {
        match (self, self.text(), &mut column.data) {
            (_, Some(text), Data::Text(texts)) => texts.push(text),
            (Self::Other(value), ..) => column.push(value),
            (Self::Null, ..) => column.push_null(),
            _ => unreachable!("{self:?} is not of its column's type"),
        }
    }

    /// The value, given the cell's type.
    pub(crate) fn to_value(&self, ty: &Type) -> Value {
        match (self, ty) {
            (Self::Null, _) => Value::Null,
            (Self::Int(int), Type::Bool) => Value::Bool(*int != 0),
            (Self::Int(int), Type::Time) => Value::Time(Time::from_micros(*int)),
            (Self::Int(int), Type::Duration) => Value::Duration(Duration::from_micros(*int)),
            (Self::Int(int), _) => Value::Int(*int),
            (Self::Float(float), _) => Value::Float(*float),
            (Self::Short(..) | Self::Long(_), _) => self.text().into(),
            (Self::Other(value), _) => (**value).clone(),
        }
    }

    /// The memory that the cell holds beyond its own two words.
    #[inline(always)]
    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Long(text) => size_of::<String>() + text.capacity(),
            Self::Other(value) => value_bytes(value),
            _ => 0,
        }
    }

    /// The memory that the cells hold beyond their own.
    #[inline(always)]
    pub(crate) fn heap_bytes_of(cells: &[Self]) -> usize {
        let mut bytes = 0;
        for cell in cells {
            bytes += cell.heap_bytes();
        }
        bytes
    }

    /// Overwrites as many cells as both slices have.
    #[inline(always)]
    pub(crate) fn copy_all(from: &[Self], to: &mut [Self]) {
        for (to, from) in to.iter_mut().zip(from) {
            to.clone_from(from);
        }
    }

    /// The hash of a key with this cell appended, unless the cell is null, which joins nothing.
    #[inline]
    pub(crate) fn extend(&self, key: KeyHash) -> Option<KeyHash> {
        (!self.is_null()).then(|| key.and(self.into()))
    }

    fn clone_any_from(&mut self, source: &Self) {
        match source {
            Self::Long(text) => self.set_text(text),
            Self::Short(..) if matches!(self, Self::Long(_)) => {
                self.set_text(source.text().unwrap_or_default());
            }
            Self::Other(value) => self.set_other(value),
            _ => *self = source.clone(),
        }
    }

    fn cmp_any(&self, other: &Self) -> Ordering {
        match (self, other) {
            // Adding zero turns -0.0 into 0.0.
            (Self::Float(a), Self::Float(b)) => (a + 0.0).total_cmp(&(b + 0.0)),
            (Self::Other(a), Self::Other(b)) => a.cmp(b),
            (Self::Null, _) | (_, Self::Null) => other.is_null().cmp(&self.is_null()),
            _ => self.text_bytes().cmp(&other.text_bytes()),
        }
    }
}

impl Clone for Cell {
    #[inline]
    fn clone(&self) -> Self {
        match self {
            Self::Null => Self::Null,
            Self::Int(int) => Self::Int(*int),
            Self::Float(float) => Self::Float(*float),
            Self::Short(length, bytes) => Self::Short(*length, *bytes),
            Self::Long(text) => Self::Long(text.clone()),
            Self::Other(value) => Self::Other(value.clone()),
        }
    }

    #[inline(always)]
    fn clone_from(&mut self, source: &Self) {
        match (&mut *self, source) {
            (Self::Int(own), Self::Int(int)) => *own = *int,
            (Self::Float(own), Self::Float(float)) => *own = *float,
            _ => self.clone_any_from(source),
        }
    }
}

impl From<&Value> for Cell {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Int(int) => Self::Int(*int),
            Value::Bool(truth) => Self::Int(i64::from(*truth)),
            Value::Time(time) => Self::Int(time.micros()),
            Value::Duration(duration) => Self::Int(duration.micros()),
            Value::Float(float) => Self::Float(*float),
            Value::Text(text) => {
                let mut cell = Self::Null;
                cell.set_text(text);
                cell
            }
            other => Self::Other(Box::new(other.clone())),
        }
    }
}

impl<'a> From<&'a Cell> for KeyPart<'a> {
    #[inline]
    fn from(cell: &'a Cell) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Int(int) => Self::Int(*int),
            Cell::Float(float) => Self::Float(*float),
            Cell::Short(..) | Cell::Long(_) => Self::Text(cell.text_bytes().unwrap_or_default()),
            Cell::Other(value) => Self::Other(value),
        }
    }
}

impl From<Time> for Cell {
    #[inline]
    fn from(time: Time) -> Self {
        Self::Int(time.micros())
    }
}

impl Ord for Cell {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            _ => self.cmp_any(other),
        }
    }
}

impl PartialOrd for Cell {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cell {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Short(m, a), Self::Short(n, b)) => m == n && a == b,
            _ => self.cmp_any(other).is_eq(),
        }
    }
}

impl Eq for Cell {}

impl Hash for Cell {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Int(int) => state.write_i64(*int),
            Self::Null => state.write_u8(0),
            Self::Float(float) => state.write_u64((float + 0.0).to_bits()),
            Self::Short(..) | Self::Long(_) => state.write(self.text_bytes().unwrap_or_default()),
            Self::Other(value) => value.hash(state),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_two_words() {
        assert_eq!(size_of::<Cell>(), 16);
    }

    #[test]
    fn a_text_is_the_same_key_however_it_is_stored() {
        use std::hash::BuildHasher;
        let short = Cell::from(&Value::from("pump"));
        let mut reused = Cell::from(&Value::from("a text too long to lie in the cell"));
        reused.clone_from(&short);
        assert!(matches!(reused, Cell::Long(_)));
        assert_eq!(reused, short);
        let hasher = foldhash::fast::RandomState::default();
        assert_eq!(hasher.hash_one(&reused), hasher.hash_one(&short));
        assert!(Cell::Null < short && short < Cell::from(&Value::from("pumps")));
    }
}
