//! One field of many events.

use std::ops::Range;

use crate::{Duration, Time, Type, Value};

/// The values of one field. A null row holds its type's default in `data`.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// One entry for each row, unless [`Data::Absent`].
    pub data: Data,
    /// The rows that are null.
    pub nulls: Nulls,
}

/// A column's values, in the vector that suits their type.
#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    /// INTs; BOOLs as 0 and 1; times and durations in microseconds.
    Int(Vec<i64>),
    /// FLOATs.
    Float(Vec<f64>),
    /// TEXTs.
    Text(Texts),
    /// Points, bytes, lists and records.
    Other(Vec<Value>),
    /// Projected away: every row reads as null, and takes no room.
    Absent,
}

impl Column {
    /// A column that was projected away.
    pub const ABSENT: Self = Self { data: Data::Absent, nulls: Nulls(Vec::new()) };

    /// An empty column for values of `ty`.
    pub fn new(ty: &Type) -> Self {
        let data = match ty {
            Type::Int | Type::Bool | Type::Time | Type::Duration => Data::Int(Vec::new()),
            Type::Float => Data::Float(Vec::new()),
            Type::Text => Data::Text(Texts::default()),
            Type::Point | Type::Bytes | Type::List(_) | Type::Record(_) => Data::Other(Vec::new()),
        };
        Self { data, nulls: Nulls::default() }
    }

    /// Whether it was projected away.
    #[inline]
    pub fn is_absent(&self) -> bool {
        matches!(self.data, Data::Absent)
    }

    /// Whether the row has no value.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.is_absent() || self.nulls.contains(row)
    }

    /// The row's value, given the column's type.
    pub fn value(&self, row: usize, ty: &Type) -> Value {
        match &self.data {
            _ if self.nulls.contains(row) => Value::Null,
            Data::Int(ints) => match ty {
                Type::Bool => Value::Bool(ints[row] != 0),
                Type::Time => Value::Time(Time::from_micros(ints[row])),
                Type::Duration => Value::Duration(Duration::from_micros(ints[row])),
                _ => Value::Int(ints[row]),
            },
            Data::Float(floats) => Value::Float(floats[row]),
            Data::Text(texts) => texts.get(row).into(),
            Data::Other(values) => values[row].clone(),
            Data::Absent => Value::Null,
        }
    }

    /// Appends a value, which the caller has checked to be null or of the column's type.
    #[inline]
    pub fn push(&mut self, value: &Value) {
        match (&mut self.data, value) {
            (Data::Absent, _) => {}
            (_, Value::Null) => self.push_null(),
            (Data::Int(ints), Value::Int(int)) => ints.push(*int),
            (Data::Int(ints), Value::Bool(truth)) => ints.push(i64::from(*truth)),
            (Data::Int(ints), Value::Time(time)) => ints.push(time.micros()),
            (Data::Int(ints), Value::Duration(duration)) => ints.push(duration.micros()),
            (Data::Float(floats), Value::Float(float)) => floats.push(*float),
            (Data::Text(texts), Value::Text(text)) => texts.push(text),
            (Data::Other(values), value) => values.push(value.clone()),
            (_, value) => unreachable!("{value:?} is not of its column's type"),
        }
    }

    /// Appends a null.
    #[inline]
    pub fn push_null(&mut self) {
        let row = self.stored_rows();
        match &mut self.data {
            Data::Int(ints) => ints.push(0),
            Data::Float(floats) => floats.push(0.0),
            Data::Text(texts) => texts.push(""),
            Data::Other(values) => values.push(Value::Null),
            Data::Absent => return,
        }
        self.nulls.insert(row);
    }

    /// Appends those rows of a column of the same type.
    pub fn extend(&mut self, from: &Self, rows: impl Iterator<Item = usize> + Clone) {
        if !from.nulls.is_empty() && !self.is_absent() {
            let start = self.stored_rows();
            let nulls = rows.clone().enumerate().filter(|&(_, row)| from.nulls.contains(row));
            nulls.for_each(|(offset, _)| self.nulls.insert(start + offset));
        }
        match (&mut self.data, &from.data) {
            (Data::Int(to), Data::Int(from)) => to.extend(rows.map(|row| from[row])),
            (Data::Float(to), Data::Float(from)) => to.extend(rows.map(|row| from[row])),
            (Data::Text(to), Data::Text(from)) => rows.for_each(|row| to.push(from.get(row))),
            (Data::Other(to), Data::Other(from)) => to.extend(rows.map(|row| from[row].clone())),
            (Data::Absent, _) => {}
            (_, Data::Absent) => rows.for_each(|_| self.push_null()),
            _ => unreachable!("columns of different types"),
        }
    }

    /// As [`Column::extend`], for rows that lie together.
    pub fn extend_range(&mut self, from: &Self, rows: Range<usize>) {
        match (&mut self.data, &from.data) {
            _ if !from.nulls.is_empty() => self.extend(from, rows),
            (Data::Int(to), Data::Int(from)) => to.extend_from_slice(&from[rows]),
            (Data::Float(to), Data::Float(from)) => to.extend_from_slice(&from[rows]),
            (Data::Text(to), Data::Text(from)) => to.extend_range(from, rows),
            _ => self.extend(from, rows),
        }
    }

    /// Keeps the first `rows`, and all the memory.
    #[inline]
    pub fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        match &mut self.data {
            Data::Int(ints) => ints.truncate(rows),
            Data::Float(floats) => floats.truncate(rows),
            Data::Text(texts) => texts.truncate(rows),
            Data::Other(values) => values.truncate(rows),
            Data::Absent => {}
        }
    }

    /// About how much memory its rows take.
    pub fn size_bytes(&self) -> usize {
        match &self.data {
            Data::Int(_) | Data::Float(_) | Data::Absent => self.stored_rows() * 8,
            Data::Text(texts) => texts.ends.len() * 8 + texts.buffer.len(),
            Data::Other(values) => values.iter().map(value_bytes).sum(),
        }
    }

    /// As [`Column::size_bytes`] in constant time: without what lists and the like point to.
    #[inline]
    pub fn shallow_bytes(&self) -> usize {
        match &self.data {
            Data::Other(values) => size_of_val(&values[..]),
            _ => self.size_bytes(),
        }
    }

    #[inline]
    fn stored_rows(&self) -> usize {
        match &self.data {
            Data::Int(ints) => ints.len(),
            Data::Float(floats) => floats.len(),
            Data::Text(texts) => texts.ends.len(),
            Data::Other(values) => values.len(),
            Data::Absent => 0,
        }
    }
}

/// Ascending rows as a range, if they have no gap.
#[inline]
pub fn as_range(rows: &[u32]) -> Option<Range<usize>> {
    let range = *rows.first()? as usize..*rows.last()? as usize + 1;
    (range.len() == rows.len()).then_some(range)
}

/// About how much memory a value takes, with all that it points to.
#[inline]
pub fn value_bytes(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::List(items) => items.iter().map(value_bytes).sum(),
            Value::Record(fields) => fields.iter().map(|(_, value)| value_bytes(value)).sum(),
            _ => 0,
        }
}

/// Many texts in one buffer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Texts {
    buffer: String,
    ends: Vec<usize>,
}

impl Texts {
    /// The row's text.
    #[inline]
    pub fn get(&self, row: usize) -> &str {
        &self.buffer[self.start(row)..self.ends[row]]
    }

    /// Appends a row.
    #[inline]
    pub fn push(&mut self, text: &str) {
        self.buffer.push_str(text);
        self.ends.push(self.buffer.len());
    }

    fn extend_range(&mut self, from: &Self, rows: Range<usize>) {
        let (bytes, start) = (from.start(rows.start)..from.start(rows.end), self.buffer.len());
        self.ends.extend(from.ends[rows].iter().map(|end| end - bytes.start + start));
        self.buffer.push_str(&from.buffer[bytes]);
    }

    #[inline]
    fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    #[inline]
    fn truncate(&mut self, rows: usize) {
        self.ends.truncate(rows);
        self.buffer.truncate(self.start(self.ends.len()));
    }
}

/// A set of rows, as a bitmap that ends at its last member. A column without nulls pays nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nulls(Vec<u64>);

impl Nulls {
    /// Whether no row is null.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the row is null.
    #[inline]
    pub fn contains(&self, row: usize) -> bool {
        self.0.get(row / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    /// Marks the row as null.
    #[inline]
    pub fn insert(&mut self, row: usize) {
        if self.0.len() <= row / 64 {
            self.0.resize(row / 64 + 1, 0);
        }
        self.0[row / 64] |= 1 << (row % 64);
    }

    #[inline]
    fn truncate(&mut self, rows: usize) {
        self.0.truncate(rows.div_ceil(64));
        if let Some(word) = self.0.get_mut(rows / 64) {
            *word &= (1 << (rows % 64)) - 1;
        }
        while self.0.last() == Some(&0) {
            self.0.pop();
        }
    }
}
