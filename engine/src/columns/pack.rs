//! Events as compact bytes, for the journal and for links.
//!
//! Columns are written one after another as variable-length integers, which is small for a few
//! events and compresses well for many. The fields are not written: the reader knows them. Whoever
//! stores or sends these bytes gives them a version.

use fogcep_language::{Time, Type, Value};
use serde::{Deserialize, Serialize};

use super::{Column, Data, Events, Origin};

/// The most decimal places at which floats are tried as integers. Sensors seldom give more.
const MAX_DECIMALS: u8 = 6;
/// In place of a number of decimal places: the floats follow as their bits.
const RAW_FLOATS: u8 = u8::MAX;

/// Bytes that [`Events::pack`] did not write for these fields.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("malformed events")]
pub struct Malformed;

impl Events {
    /// Appends these events to `bytes`. An origin in `known`, which is sorted, is not spelt out.
    pub fn pack(&self, known: &[Origin], bytes: &mut Vec<u8>) {
        let mut out = Writer(bytes);
        out.put(&self.len());
        out.ints(&self.times.iter().map(|time| time.micros()).collect::<Vec<_>>());
        out.origins(&self.origins, known);
        self.ordinals.iter().for_each(|ordinal| out.put(ordinal));
        self.columns.iter().for_each(|column| out.column(column, self.len()));
    }

    /// Fills these events, which are new, from the front of `bytes`, and steps past what it read.
    pub fn unpack(mut self, known: &[Origin], bytes: &mut &[u8]) -> Result<Self, Malformed> {
        let mut input = Reader(bytes);
        let rows = input.count()?;
        self.times = input.ints(rows)?.into_iter().map(Time::from_micros).collect();
        self.origins = input.origins(rows, known)?;
        self.ordinals = (0..rows).map(|_| input.take()).collect::<Result<_, _>>()?;
        for (column, field) in self.columns.iter_mut().zip(self.fields.iter()) {
            *column = input.column(&field.ty, rows)?;
        }
        Ok(self)
    }
}

/// Packed, with the stream's name and fields, so that stored events outlive the rules they came under.
impl Serialize for Events {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        self.pack(&[], &mut bytes);
        (&self.stream, &self.fields, bytes).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Events {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (stream, fields, bytes): (_, _, Vec<u8>) = Deserialize::deserialize(deserializer)?;
        Self::new(stream, fields).unpack(&[], &mut &bytes[..]).map_err(serde::de::Error::custom)
    }
}

struct Writer<'a>(&'a mut Vec<u8>);

impl Writer<'_> {
    fn put(&mut self, value: &(impl Serialize + ?Sized)) {
        postcard::to_io(value, &mut *self.0).expect("a vector takes any value");
    }

    /// As multiples of a common power of ten, and as differences where those are smaller.
    fn ints(&mut self, ints: &[i64]) {
        let mut zeros = 6;
        for int in ints {
            while int % 10i64.pow(zeros) != 0 {
                zeros -= 1;
            }
        }
        let bits = |int: i64| u64::from(64 - int.unsigned_abs().leading_zeros());
        let plain_bits: u64 = ints.iter().skip(1).map(|&int| bits(int)).sum();
        let delta_bits: u64 = ints.windows(2).map(|two| bits(two[1].wrapping_sub(two[0]))).sum();
        let as_deltas = delta_bits < plain_bits;
        self.put(&(zeros << 1 | u32::from(as_deltas)));
        let (unit, mut base) = (10i64.pow(zeros), 0);
        for int in ints.iter().map(|int| int / unit) {
            self.put(&int.wrapping_sub(base));
            base = if as_deltas { int } else { 0 };
        }
    }

    fn floats(&mut self, floats: &[f64]) {
        for decimals in 0..=MAX_DECIMALS {
            let scale = 10f64.powi(decimals.into());
            let exact = |float: &f64| {
                let int = (float * scale).round() as i64;
                ((int as f64 / scale).to_bits() == float.to_bits()).then_some(int)
            };
            if let Some(ints) = floats.iter().map(exact).collect::<Option<Vec<_>>>() {
                self.put(&decimals);
                return self.ints(&ints);
            }
        }
        self.put(&RAW_FLOATS);
        floats.iter().for_each(|float| self.put(float));
    }

    /// In runs. The number after those of `known` and of the names so far is followed by a name.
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
            return self.put(&Presence::Absent);
        }
        if column.nulls.is_empty() {
            self.put(&Presence::Full);
        } else {
            self.put(&Presence::WithNulls);
            let byte = |start| {
                (0..8).fold(0u8, |byte, bit| byte | u8::from(column.is_null(start + bit)) << bit)
            };
            self.0.extend((0..rows).step_by(8).map(byte));
        }
        match &column.data {
            Data::Int(ints) => self.ints(ints),
            Data::Float(floats) => self.floats(floats),
            Data::Text(texts) => (0..rows).for_each(|row| self.put(texts.get(row))),
            Data::Other(values) => values.iter().for_each(|value| self.value(value)),
            Data::Absent => {}
        }
    }

    /// Without tags or names, which follow from the type.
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

#[derive(Serialize, Deserialize)]
enum Presence {
    Absent,
    Full,
    WithNulls,
}

struct Reader<'a, 'b>(&'a mut &'b [u8]);

impl<'b> Reader<'_, 'b> {
    fn take<T: Deserialize<'b>>(&mut self) -> Result<T, Malformed> {
        let (value, rest) = postcard::take_from_bytes(self.0).map_err(|_| Malformed)?;
        *self.0 = rest;
        Ok(value)
    }

    /// A number of things that take a byte or more each, so that a lie cannot cost much memory.
    fn count(&mut self) -> Result<usize, Malformed> {
        Some(self.take()?).filter(|&count| count <= self.0.len()).ok_or(Malformed)
    }

    fn ints(&mut self, rows: usize) -> Result<Vec<i64>, Malformed> {
        let header: u32 = self.take()?;
        let unit = 10i64.checked_pow(header >> 1).ok_or(Malformed)?;
        let (mut ints, mut base) = (Vec::with_capacity(rows), 0i64);
        for _ in 0..rows {
            let int = base.wrapping_add(self.take()?);
            ints.push(int.checked_mul(unit).ok_or(Malformed)?);
            base = if header & 1 == 1 { int } else { 0 };
        }
        Ok(ints)
    }

    fn float(&mut self) -> Result<f64, Malformed> {
        Some(self.take::<f64>()?).filter(|float| float.is_finite()).ok_or(Malformed)
    }

    fn floats(&mut self, rows: usize) -> Result<Vec<f64>, Malformed> {
        match self.take()? {
            RAW_FLOATS => (0..rows).map(|_| self.float()).collect(),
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
                named.push(Origin::new(self.take()?));
            }
            let origin = known.get(number).or_else(|| named.get(number - known.len()));
            let fits = run <= rows - origins.len();
            origins.extend(std::iter::repeat_n(origin.filter(|_| fits).ok_or(Malformed)?, run));
        }
        Ok(origins)
    }

    fn column(&mut self, ty: &Type, rows: usize) -> Result<Column, Malformed> {
        let mut column = Column::new(ty);
        match self.take()? {
            Presence::Absent => return Ok(Column::ABSENT),
            Presence::Full => {}
            Presence::WithNulls => {
                let bitmap = self.0.split_off(..rows.div_ceil(8)).ok_or(Malformed)?;
                let nulls = (0..rows).filter(|row| bitmap[row / 8] >> (row % 8) & 1 == 1);
                nulls.for_each(|row| column.nulls.insert(row));
            }
        }
        match &mut column.data {
            Data::Int(ints) => *ints = self.ints(rows)?,
            Data::Float(floats) => *floats = self.floats(rows)?,
            Data::Text(texts) => {
                for _ in 0..rows {
                    texts.push(self.take()?);
                }
            }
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
            Type::Float => Value::Float(self.float()?),
            Type::Text => Value::Text(self.take()?),
            Type::Bool => Value::Bool(self.take()?),
            Type::Time => Value::Time(self.take()?),
            Type::Point => Value::Point(self.take()?),
            Type::Duration => Value::Duration(self.take()?),
            Type::Bytes => Value::Bytes(self.take()?),
            Type::List(item) => {
                Value::List((0..self.count()?).map(|_| self.value(item)).collect::<Result<_, _>>()?)
            }
            Type::Record(fields) => {
                let fields = fields.iter().map(|f| Ok((f.name.clone(), self.value(&f.ty)?)));
                Value::Record(fields.collect::<Result<_, _>>()?)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fogcep_language::{Field, Point};

    use super::*;
    use crate::columns::EventId;

    fn empty() -> Events {
        let field = |name: &str, ty| Field { name: name.into(), ty };
        let record = Type::Record([field("at", Type::Point)].into());
        let fields = [
            field("int", Type::Int),
            field("float", Type::Float),
            field("text", Type::Text),
            field("list", Type::List(Arc::new(record))),
        ];
        Events::new("s".into(), fields.into())
    }

    fn random_events(rng: &mut fastrand::Rng) -> Events {
        let ints = [0, 1_000_000, -7, i64::MAX, i64::MIN];
        let floats = [21.5, 0.1, -0.0, 1e300, 1.0 / 3.0];
        let (int_kinds, float_kinds, with_nulls) = (rng.usize(1..=5), rng.usize(1..=5), rng.bool());
        let mut events = empty();
        for row in 0..rng.i64(0..80) {
            let point = Value::Point(Point { latitude: rng.f64(), longitude: 10.0 });
            let record = Value::Record([("at".into(), point)].into());
            let values = [
                Value::Int(ints[rng.usize(..int_kinds)]),
                Value::Float(floats[rng.usize(..float_kinds)]),
                "é".repeat(rng.usize(..3)).into(),
                Value::List(vec![record; rng.usize(..3)].into()),
            ];
            let origin = Origin::new(["a", "b", "c"][rng.usize(..3)]);
            let id = EventId {
                time: Time::from_seconds(1_400_000_000 + row),
                origin,
                ordinal: rng.u32(..300),
            };
            events
                .push(id, &values.map(|v| if with_nulls && rng.bool() { Value::Null } else { v }));
        }
        let absent = rng.usize(..8);
        events.project(|field| field != absent);
        events
    }

    #[test]
    fn events_come_back_as_they_were_and_damage_never_panics() {
        let known = [Origin::new("b")];
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let events = random_events(&mut rng);
            let mut bytes = Vec::new();
            events.pack(&known, &mut bytes);

            let mut rest = &bytes[..];
            assert_eq!(empty().unpack(&known, &mut rest), Ok(events), "seed {seed}");
            assert!(rest.is_empty(), "seed {seed}");

            let cut = &mut &bytes[..rng.usize(..bytes.len())];
            assert_eq!(empty().unpack(&known, cut), Err(Malformed), "seed {seed}");

            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            if let Ok(damaged) = empty().unpack(&known, &mut &bytes[..]) {
                assert!((0..damaged.len()).all(|row| damaged.values(row).len() == 4));
            }
        }
    }

    #[test]
    fn a_regular_reading_takes_a_few_bytes() {
        let mut events = empty();
        events.project(|field| field == 1);
        for second in 0..1000 {
            let id = EventId {
                time: Time::from_seconds(1_400_000_000 + second),
                origin: Origin::default(),
                ordinal: 0,
            };
            let degrees = Value::Float((200 + second % 7) as f64 / 10.0);
            events.push(id, &[Value::Null, degrees, Value::Null, Value::Null]);
        }
        let mut bytes = Vec::new();
        events.pack(&[], &mut bytes);
        assert!(bytes.len() < 3_100, "{} bytes", bytes.len());
    }
}
