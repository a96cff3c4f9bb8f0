//! Reading entries back. Every cell is checked against the type that the rule gives it, so state
//! that has been restored is as safe to run on as state that events have built.

use std::collections::BTreeMap;

use fogcep_model::columns::EventId;
use fogcep_model::key::KeyHash;
use fogcep_model::{Malformed, Take, Time, Type, Value};
use fogcep_proto::Message;
use fogcep_proto::checkpoint::{AlarmRule, Entry, Kind, Section};

use crate::state::cell::Cell;

/// Fails if the checkpoint holds something that no engine would have written.
pub(crate) type Restored<T = ()> = Result<T, Malformed>;

pub(crate) fn ensure(is_sound: bool) -> Restored {
    if is_sound { Ok(()) } else { Err(Malformed) }
}

/// Hands out the entries of one rule, table or pattern buffer.
pub(crate) struct Loader<'a> {
    /// The watermark at which the state was saved.
    pub(crate) watermark: Time,
    pub(crate) alarm: Option<&'a AlarmRule>,
    unread: BTreeMap<(i32, u32), Vec<&'a Section>>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(watermark: Time, sections: &'a [Section]) -> Self {
        let mut unread = BTreeMap::<_, Vec<_>>::new();
        for section in sections {
            unread.entry((section.kind, section.index)).or_default().push(section);
        }
        Self { watermark, alarm: None, unread }
    }

    /// Calls `read` with each entry of that kind, whose key has those types. `read` must take all
    /// of the entry's cells.
    pub(crate) fn each(
        &mut self,
        kind: Kind,
        index: usize,
        key_types: &[Type],
        mut read: impl FnMut(&mut Stored<'_>) -> Restored,
    ) -> Restored {
        let sections = self.unread.remove(&(kind.into(), index as u32)).unwrap_or_default();
        let mut entry = Entry::default();
        for bytes in sections.iter().flat_map(|section| &section.entries) {
            entry.clear();
            entry.merge(&bytes[..]).or(Err(Malformed))?;
            let key = Cells(&entry.key).whole(|key| key.row(key_types))?;
            let mut stored = Stored {
                key,
                cells: Cells(&entry.cells),
                entry: &entry,
                watermark: self.watermark,
            };
            read(&mut stored)?;
            ensure(stored.cells.is_empty())?;
        }
        Ok(())
    }

    /// Fails if some state has found no owner.
    pub(crate) fn finish(self) -> Restored {
        ensure(self.unread.is_empty())
    }
}

/// One entry, with its key decoded.
pub(crate) struct Stored<'a> {
    pub(crate) key: Vec<Cell>,
    pub(crate) cells: Cells<'a>,
    pub(crate) entry: &'a Entry,
    watermark: Time,
}

impl Stored<'_> {
    pub(crate) fn partition(&self) -> Restored<KeyHash> {
        self.entry.partition.map(|own| KeyHash(own.low, own.high)).ok_or(Malformed)
    }

    /// The time of the entry's only row.
    pub(crate) fn time(&self) -> Restored<Time> {
        let [micros] = self.entry.times[..] else { return Err(Malformed) };
        Ok(Time::from_micros(micros))
    }

    /// The times of the rows, which must ascend. There is at least one.
    pub(crate) fn times(&self) -> Restored<Vec<Time>> {
        let times = Vec::from_iter(self.entry.row_times());
        ensure(!times.is_empty() && times.is_sorted()).map(|()| times)
    }

    /// As [`Stored::times`], for rows that must lie before the watermark.
    pub(crate) fn past_times(&self) -> Restored<Vec<Time>> {
        let times = self.times()?;
        ensure(times[times.len() - 1] < self.watermark).map(|()| times)
    }

    /// The ids of the rows' events, which must lie before the watermark.
    pub(crate) fn ids(&self) -> Restored<Vec<EventId>> {
        let ids = self.entry.row_ids().ok_or(Malformed)?;
        ensure(ids.iter().all(|id| id.time < self.watermark)).map(|()| ids)
    }

    /// The id of the entry's only row.
    pub(crate) fn id(&self) -> Restored<EventId> {
        let [id] = self.ids()?[..] else { return Err(Malformed) };
        Ok(id)
    }

    /// The high and the low half of each row's hash.
    pub(crate) fn hashes(&self) -> Restored<Vec<[u64; 2]>> {
        ensure(self.entry.hashes.len() == 2 * self.entry.times.len())?;
        Ok(self.entry.hashes.as_chunks().0.into())
    }
}

/// The cells of a column that have not been read yet.
pub(crate) struct Cells<'a>(pub(crate) &'a [u8]);

impl Cells<'_> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails unless `read` takes all the cells.
    pub(crate) fn whole<T>(mut self, read: impl FnOnce(&mut Self) -> Restored<T>) -> Restored<T> {
        let outcome = read(&mut self)?;
        ensure(self.is_empty()).map(|()| outcome)
    }

    pub(crate) fn cell(&mut self, ty: &Type) -> Restored<Cell> {
        let value = Value::take(&mut self.0)?;
        let is_stored_as_int = matches!(
            (&value, ty),
            (Value::Int(_), Type::Time | Type::Duration) | (Value::Int(0 | 1), Type::Bool)
        );
        ensure(is_stored_as_int || fits(&value, ty)).map(|()| Cell::from(&value))
    }

    pub(crate) fn skip(&mut self) -> Restored {
        Value::take(&mut self.0).map(drop)
    }

    /// One cell for each of the types.
    pub(crate) fn row<'t>(
        &mut self,
        types: impl IntoIterator<Item = &'t Type>,
    ) -> Restored<Vec<Cell>> {
        types.into_iter().map(|ty| self.cell(ty)).collect()
    }

    /// One value for each of the types.
    pub(crate) fn values<'t>(
        &mut self,
        types: impl IntoIterator<Item = &'t Type>,
    ) -> Restored<Vec<Value>> {
        types.into_iter().map(|ty| Ok(self.cell(ty)?.to_value(ty))).collect()
    }
}

fn fits(value: &Value, ty: &Type) -> bool {
    match (value, ty) {
        (Value::List(items), Type::List(item)) => items.iter().all(|own| fits(own, item)),
        (Value::Record(values), Type::Record(fields)) => {
            let mut pairs = values.iter().zip(fields.iter());
            values.len() == fields.len() && pairs.all(|((_, value), field)| fits(value, &field.ty))
        }
        (Value::Null, _)
        | (Value::Int(_), Type::Int)
        | (Value::Float(_), Type::Float)
        | (Value::Text(_), Type::Text)
        | (Value::Bool(_), Type::Bool)
        | (Value::Time(_), Type::Time)
        | (Value::Point(_), Type::Point)
        | (Value::Duration(_), Type::Duration)
        | (Value::Bytes(_), Type::Bytes) => true,
        _ => false,
    }
}
