//! The reference mechanism's events and rows in a checkpoint.

use std::sync::Arc;

use fogcep_model::rules::{Body, Program, Rule};
use fogcep_model::{Field, Name, Time, Type, Value};
use fogcep_proto::checkpoint::JoinedRow;

use super::row::{Memory, Row, remembered};
use super::{Event, Key};
use crate::output::Identity;
use crate::snapshot::{
    Cells, Entry, Kind, Loader, Malformed, Restored, Saver, Stored, ensure, put_values,
};
use crate::state::Cell;

/// The types that a rule's saved values must have.
pub(super) struct Schema<'a> {
    pub(super) rule: &'a Rule,
    program: &'a Program,
    key_types: Vec<Type>,
    /// The fields of each source of a row.
    sources: Vec<&'a [Field]>,
}

impl<'a> Schema<'a> {
    pub(super) fn new(rule: &'a Rule, program: &'a Program) -> Self {
        let key_types = rule.fields[..rule.key_count()].iter().map(|key| key.ty.clone()).collect();
        let mut schema = Self { rule, program, key_types, sources: Vec::new() };
        schema.sources = match &rule.body {
            Body::Query(query) => {
                let joined = query.joins.iter().map(|join| schema.fields(&join.right));
                [&query.input.fields[..]].into_iter().chain(joined).collect()
            }
            Body::Alarm(alarm) => vec![&alarm.input.fields],
            Body::Pattern(_) => Vec::new(),
        };
        schema
    }

    fn fields(&self, name: &str) -> &'a [Field] {
        let of_table = || self.program.table(name).map(|table| &table.fields);
        self.program.fields(name).or_else(of_table).expect("a program is closed")
    }

    /// Calls `read` with the key and the rest of each entry of that kind.
    pub(super) fn each(
        &self,
        loader: &mut Loader<'_>,
        kind: Kind,
        index: usize,
        mut read: impl FnMut(Key, &mut Stored<'_>) -> Restored,
    ) -> Restored {
        loader.each(kind, index, &self.key_types, |stored| {
            let key = stored.key.iter().zip(&self.key_types).map(|(cell, ty)| cell.to_value(ty));
            read(key.collect(), stored)
        })
    }

    /// A memory is empty until its key has had a row.
    pub(super) fn memory(&self, cells: &mut Cells<'_>) -> Restored<Memory> {
        let types = remembered(self.rule).into_iter().map(|expr| &expr.ty);
        if cells.is_empty() { Ok(Memory::new()) } else { cells.values(types) }
    }

    /// Undoes [`save_events`].
    pub(super) fn events(
        &self,
        stream: &Name,
        stored: &mut Stored<'_>,
    ) -> Restored<Vec<Arc<Event>>> {
        let is_tick = self.program.is_schedule(stream);
        let event = |id| {
            let values = stored.cells.values(self.fields(stream).iter().map(|field| &field.ty))?;
            Ok(Arc::new(Event { stream: stream.clone(), id, values, is_tick }))
        };
        stored.entry.row_ids().ok_or(Malformed)?.into_iter().map(event).collect()
    }

    /// Undoes [`save_row`], whose extra values have those types.
    pub(super) fn row(&self, saved: &JoinedRow, extra: &[&Type]) -> Restored<(Row, Vec<Value>)> {
        ensure(saved.sources.len() <= self.sources.len())?;
        let source = |(cells, fields): (&Vec<u8>, &&[Field])| {
            let read = |cells: &mut Cells<'_>| {
                Ok((time(cells)?, cells.values(fields.iter().map(|field| &field.ty))?))
            };
            (!cells.is_empty()).then(|| Cells(cells).whole(read)).transpose()
        };
        let row = Row {
            time: Time::from_micros(saved.time),
            identity: Identity(saved.hash_high, saved.hash_low),
            sources: saved
                .sources
                .iter()
                .zip(&self.sources)
                .map(source)
                .collect::<Restored<_>>()?,
            earlier: Cells(&saved.memory).whole(|cells| self.memory(cells))?,
        };
        Ok((row, Cells(&saved.extra).whole(|cells| cells.values(extra.iter().copied()))?))
    }
}

fn time(cells: &mut Cells<'_>) -> Restored<Time> {
    cells.cell(&Type::Time)?.int().map(Time::from_micros).ok_or(Malformed)
}

pub(super) fn save_key(
    saver: &mut Saver<'_>,
    kind: Kind,
    index: usize,
    key: &[Value],
    fill: impl FnOnce(&mut Entry),
) {
    saver.key(kind, index, &Vec::from_iter(key.iter().map(Cell::from)), fill);
}

pub(super) fn save_events<'a>(
    events: impl Iterator<Item = &'a Arc<Event>> + Clone,
    entry: &mut Entry,
) {
    entry.set_ids(events.clone().map(|event| event.id));
    put_values(events.flat_map(|event| &event.values), &mut entry.cells);
}

pub(super) fn save_row<'a>(
    row: &Row,
    extra: impl IntoIterator<Item = &'a Value>,
    entry: &mut Entry,
) {
    let Row { time, identity: Identity(hash_high, hash_low), .. } = *row;
    let mut saved = JoinedRow { time: time.micros(), hash_high, hash_low, ..JoinedRow::default() };
    for source in &row.sources {
        let mut cells = Vec::new();
        if let Some((time, values)) = source {
            put_values([&Value::Time(*time)].into_iter().chain(values), &mut cells);
        }
        saved.sources.push(cells);
    }
    put_values(&row.earlier, &mut saved.memory);
    put_values(extra, &mut saved.extra);
    entry.joined_rows.push(saved);
}
