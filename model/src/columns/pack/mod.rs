//! Events as compact bytes, for the journal and for links.
//!
//! Columns are written one after another, nearly all as [`ints`], and without their nulls. The fields
//! are not written: the reader knows them. Whoever stores or sends these bytes gives them a version.

mod ints;
#[cfg(test)]
mod tests;

use crate::{Canonical, Malformed, Name, Take, Time, Type, Value};

use super::{Column, Data, Events, Nulls, Origin, Texts};

/// The most decimal places at which floats are tried as integers. Sensors seldom give more.
const MAX_DECIMALS: u8 = 6;
/// In place of a number of decimal places: the floats follow as their bits.
const RAW_FLOATS: u8 = u8::MAX;

// A column begins with one of these.
const ABSENT: u8 = 0;
const FULL: u8 = 1;
const WITH_NULLS: u8 = 2;

impl Events {
    /// Appends these events to `bytes`. An origin in `known`, which is sorted, is not spelt out.
    pub fn pack(&self, known: &[Origin], bytes: &mut Vec<u8>) {
        let mut out = Writer(bytes);
        out.put(&self.len());
        out.ints(&mut Vec::from_iter(self.times.iter().map(|time| time.micros())));
        out.origins(&self.origins, known);
        out.ints(&mut Vec::from_iter(self.ordinals.iter().map(|&ordinal| ordinal.into())));
        self.columns.iter().for_each(|column| out.column(column, self.len()));
    }

    /// How many events the front of `bytes` claims to hold.
    pub fn packed_len(mut bytes: &[u8]) -> Result<usize, Malformed> {
        Reader(&mut bytes).take()
    }

    /// Fills these events, which are new, from the front of `bytes`, and steps past what it read.
    pub fn unpack(mut self, known: &[Origin], bytes: &mut &[u8]) -> Result<Self, Malformed> {
        let mut input = Reader(bytes);
        let rows = input.count(ints::BLOCK / 2)?;
        self.times = input.ints(rows)?.into_iter().map(Time::from_micros).collect();
        self.origins = input.origins(rows, known)?;
        let ordinals = input.ints(rows)?.into_iter().map(u32::try_from);
        self.ordinals = ordinals.collect::<Result<_, _>>().map_err(|_| Malformed)?;
        for (column, field) in self.columns.iter_mut().zip(self.fields.iter()) {
            *column = input.column(&field.ty, rows)?;
        }
        Ok(self)
    }
}

struct Writer<'a>(&'a mut Vec<u8>);

impl Writer<'_> {
    fn put(&mut self, value: &(impl Canonical + ?Sized)) {
        value.write(self.0);
    }

    fn floats(&mut self, floats: &[f64]) {
        let mut ints = Vec::with_capacity(floats.len());
        for decimals in 0..=MAX_DECIMALS {
            let scale = 10f64.powi(decimals.into());
            let exact = |float: &f64| {
                let int = (float * scale + 0.5f64.copysign(*float)) as i64;
                ((int as f64 / scale).to_bits() == float.to_bits()).then_some(int)
            };
            ints.clear();
            ints.extend(floats.iter().map_while(exact));
            if ints.len() == floats.len() {
                self.put(&decimals);
                return self.ints(&mut ints);
            }
        }
        self.put(&RAW_FLOATS);
        floats.iter().for_each(|float| self.put(float));
    }

    /// Writes runs of one origin, by number. The first use of a new number is followed by its name.
    fn origins(&mut self, origins: &[Origin], known: &[Origin]) {
        let mut named = std::collections::BTreeMap::new();
        for run in origins.chunk_by(|a, b| a == b) {
            let next = known.len() + named.len();
            let number = known
                .binary_search(&run[0])
                .unwrap_or_else(|_| *named.entry(run[0]).or_insert(next));
            self.put(&(number, run.len()));
            if number == next {
                self.put(run[0].name());
            }
        }
    }

    fn column(&mut self, column: &Column, rows: usize) {
        if column.is_absent() {
            return self.put(&ABSENT);
        }
        if column.nulls.is_empty() {
            self.put(&FULL);
        } else {
            self.put(&WITH_NULLS);
            let byte = |start| {
                (0..8).fold(0u8, |byte, bit| byte | u8::from(column.is_null(start + bit)) << bit)
            };
            self.0.extend((0..rows).step_by(8).map(byte));
        }
        match &column.data {
            Data::Int(ints) => self.ints(&mut without(&column.nulls, ints)),
            Data::Float(floats) => self.floats(&without(&column.nulls, floats)),
            Data::Text(texts) => {
                self.ints(&mut Vec::from_iter((0..rows).map(|row| texts.get(row).len() as i64)));
                (0..rows).for_each(|row| self.0.extend(texts.get(row).as_bytes()));
            }
            Data::Other(values) => values.iter().for_each(|value| self.value(value)),
            Data::Absent => {}
        }
    }

    /// Writes a value without tags or names, since those follow from its type.
    fn value(&mut self, value: &Value) {
        self.put(&!value.is_null());
        match value {
            Value::Null => {}
            Value::Int(int) => self.put(int),
            Value::Float(float) => self.put(float),
            Value::Text(text) => self.put(text),
            Value::Bool(truth) => self.put(truth),
            Value::Time(time) => self.put(time),
            Value::Point(point) => self.put(point),
            Value::Duration(duration) => self.put(duration),
            Value::Bytes(bytes) => self.put(bytes),
            Value::List(items) => {
                self.put(&items.len());
                items.iter().for_each(|item| self.value(item));
            }
            Value::Record(fields) => fields.iter().for_each(|(_, value)| self.value(value)),
        }
    }
}

/// The values of the other rows.
fn without<T: Copy>(nulls: &Nulls, values: &[T]) -> Vec<T> {
    if nulls.is_empty() {
        return values.into();
    }
    (0..values.len()).filter(|&row| !nulls.contains(row)).map(|row| values[row]).collect()
}

/// Undoes [`without`].
fn with<T: Default>(nulls: &Nulls, values: Vec<T>, rows: usize) -> Vec<T> {
    if nulls.is_empty() {
        return values;
    }
    let mut values = values.into_iter();
    let value = |row| if nulls.contains(row) { None } else { values.next() };
    (0..rows).map(value).map(Option::unwrap_or_default).collect()
}

struct Reader<'a, 'b>(&'a mut &'b [u8]);

impl<'b> Reader<'_, 'b> {
    fn take<T: Take>(&mut self) -> Result<T, Malformed> {
        T::take(self.0)
    }

    fn bytes(&mut self, count: usize) -> Result<&'b [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    /// A number of things of which a byte holds at most so many, so that a lie cannot cost much memory.
    fn count(&mut self, per_byte: usize) -> Result<usize, Malformed> {
        Some(self.take()?).filter(|count| count / per_byte <= self.0.len()).ok_or(Malformed)
    }

    fn texts(&mut self, rows: usize, texts: &mut Texts) -> Result<(), Malformed> {
        let lengths = self.ints(rows)?;
        let add = |sum: usize, &length| sum.checked_add(usize::try_from(length).ok()?);
        let all = self.bytes(lengths.iter().try_fold(0, add).ok_or(Malformed)?)?;
        let mut rest = str::from_utf8(all).map_err(|_| Malformed)?;
        for length in lengths {
            let (text, later) = rest.split_at_checked(length as usize).ok_or(Malformed)?;
            texts.push(text);
            rest = later;
        }
        Ok(())
    }

    fn floats(&mut self, rows: usize) -> Result<Vec<f64>, Malformed> {
        match self.take()? {
            RAW_FLOATS => (0..rows).map(|_| self.take()).collect(),
            decimals @ 0..=MAX_DECIMALS => {
                let scale = 10f64.powi(decimals.into());
                Ok(self.ints(rows)?.into_iter().map(|int| int as f64 / scale).collect())
            }
            _ => Err(Malformed),
        }
    }

    fn origins(&mut self, rows: usize, known: &[Origin]) -> Result<Vec<Origin>, Malformed> {
        let (mut origins, mut named) = (Vec::with_capacity(rows), Vec::new());
        while origins.len() < rows {
            let (number, run): (usize, usize) = self.take()?;
            if number == known.len() + named.len() {
                named.push(Origin::new(&self.take::<Name>()?));
            }
            let origin = known.get(number).or_else(|| named.get(number - known.len()));
            let fits = run <= rows - origins.len();
            origins.extend(std::iter::repeat_n(origin.filter(|_| fits).ok_or(Malformed)?, run));
        }
        Ok(origins)
    }

    fn column(&mut self, ty: &Type, rows: usize) -> Result<Column, Malformed> {
        let (mut column, mut present) = (Column::new(ty), rows);
        match self.take()? {
            ABSENT => return Ok(Column::ABSENT),
            FULL => {}
            WITH_NULLS => {
                let bitmap = self.bytes(rows.div_ceil(8))?;
                for row in (0..rows).filter(|row| bitmap[row / 8] >> (row % 8) & 1 == 1) {
                    column.nulls.insert(row);
                    present -= 1;
                }
            }
            _ => return Err(Malformed),
        }
        match &mut column.data {
            Data::Int(ints) => *ints = with(&column.nulls, self.ints(present)?, rows),
            Data::Float(floats) => *floats = with(&column.nulls, self.floats(present)?, rows),
            Data::Text(texts) => self.texts(rows, texts)?,
            Data::Other(values) => {
                *values = (0..rows).map(|_| self.value(ty)).collect::<Result<_, _>>()?
            }
            Data::Absent => {}
        }
        Ok(column)
    }

    fn value(&mut self, ty: &Type) -> Result<Value, Malformed> {
        if !self.take::<bool>()? {
            return Ok(Value::Null);
        }
        Ok(match ty {
            Type::Int => Value::Int(self.take()?),
            Type::Float => Value::Float(self.take()?),
            Type::Text => Value::Text(self.take()?),
            Type::Bool => Value::Bool(self.take()?),
            Type::Time => Value::Time(self.take()?),
            Type::Point => Value::Point(self.take()?),
            Type::Duration => Value::Duration(self.take()?),
            Type::Bytes => Value::Bytes(self.take()?),
            Type::List(item) => Value::List(
                (0..self.count(1)?).map(|_| self.value(item)).collect::<Result<_, _>>()?,
            ),
            Type::Record(fields) => {
                let fields = fields.iter().map(|f| Ok((f.name.clone(), self.value(&f.ty)?)));
                Value::Record(fields.collect::<Result<_, _>>()?)
            }
        })
    }
}
