//! Tables that can be read as of any time in a step.
//!
//! A row written at t is seen by events later than t. A step's writes are applied before its
//! readers run, and each leaves the row that it replaced in a log, so a reader sees every row as
//! it was at its own event's time.

use std::collections::VecDeque;

use fogcep_model::columns::Events;
use fogcep_model::rules::{self, Write, Writer};
use fogcep_model::{Duration, Time, Type};

use crate::snapshot::{Kind, Loader, Restored, Saver, ensure, put};
use crate::state::{Cell, Keys, Position, Ring, Rows, Slot, vec_bytes};

/// The tables stand in the program's order.
pub(crate) type Tables = [Table];

/// Rows by key, and their recent past.
pub(crate) struct Table {
    /// Holds every key that has a row, or a change in the log.
    keys: Keys,
    rows: Rows,
    entries: Vec<Entry>,
    /// Each write, with the row as it was before.
    log: Ring<Change>,
    /// Where the current step's writes begin in the log.
    step_start: Position,
    key: Vec<Cell>,
}

#[derive(Clone, Default)]
struct Entry {
    present: bool,
    /// The key's changes in the log, oldest first.
    changes: VecDeque<Position>,
}

#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub(crate) time: Time,
    slot: Slot,
    /// Whether the key had a row before the write.
    pub(crate) was_present: bool,
    /// Whether the key has a row after the write.
    pub(crate) is_present: bool,
}

impl Table {
    pub(crate) fn empty(definition: &rules::Table) -> Self {
        let width = definition.fields.len();
        Self {
            keys: Keys::new(definition.key.len()),
            rows: Rows::new(width),
            entries: Vec::new(),
            log: Ring::new(width),
            step_start: 0,
            key: vec![Cell::Null; definition.key.len()],
        }
    }

    /// Starts with the rows of the table's file.
    pub(crate) fn new(definition: &rules::Table) -> Self {
        let mut table = Self::empty(definition);
        for row in &definition.rows {
            let cells: Vec<Cell> = row.iter().map(Cell::from).collect();
            let key: Vec<Cell> = definition.key.iter().map(|&field| cells[field].clone()).collect();
            table.rows.set(table.keys.insert(&key).0 as usize, &cells);
            table.entries.push(Entry { present: true, changes: VecDeque::new() });
        }
        table
    }

    /// The row of that key, as an event of that time sees it.
    #[inline]
    pub(crate) fn get(&self, key: &[Cell], time: Time) -> Option<&[Cell]> {
        self.row(self.keys.find(key)?, time)
    }

    /// Every key and row that an event of that time sees, in no particular order.
    pub(crate) fn rows(&self, time: Time) -> impl Iterator<Item = (&[Cell], &[Cell])> {
        let slots = 0..self.entries.len() as Slot;
        slots.filter_map(move |slot| self.row(slot, time).map(|row| (self.keys.key(slot), row)))
    }

    /// The time of the newest write that the table still remembers.
    pub(crate) fn last_change(&self) -> Time {
        self.log.front().map_or(Time::MIN, |_| self.log.header(self.log.end() - 1).time)
    }

    /// The writes of the current step with their keys, in order.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (Change, &[Cell])> {
        let changes = (self.step_start..self.log.end()).map(|position| *self.log.header(position));
        changes.map(|change| (change, self.keys.key(change.slot)))
    }

    #[inline]
    fn row(&self, slot: Slot, time: Time) -> Option<&[Cell]> {
        let Entry { present, changes } = &self.entries[slot as usize];
        let seen = changes.partition_point(|&position| self.log.header(position).time < time);
        match changes.get(seen) {
            Some(&unseen) => self.log.header(unseen).was_present.then(|| self.log.cells(unseen)),
            None => present.then(|| self.rows.get(slot as usize)),
        }
    }

    /// Applies one result of a writer. Writes must come in order of time. A write with a null in
    /// its key does nothing, because no lookup could find its row.
    pub(crate) fn write(&mut self, key: &[usize], writer: &Writer, results: &Events, row: usize) {
        for (cell, &field) in self.key.iter_mut().zip(key) {
            match writer.columns[field] {
                Some(column) => cell.load(&results.columns[column], row),
                None => *cell = Cell::Null,
            }
        }
        let is_present = writer.write == Write::Upsert;
        if self.key.iter().any(Cell::is_null) || !is_present && self.keys.find(&self.key).is_none()
        {
            return;
        }
        let (slot, is_new) = self.keys.insert(&self.key);
        if is_new {
            self.entries.resize_with(self.entries.len().max(slot as usize + 1), Entry::default);
            self.rows.clear(slot as usize);
        }
        let entry = &mut self.entries[slot as usize];
        let was_present = std::mem::replace(&mut entry.present, is_present);
        let change = Change { time: results.times[row], slot, was_present, is_present };
        let before = self.rows.get(slot as usize);
        entry.changes.push_back(self.log.push(change, |cells| cells.clone_from_slice(before)));
        if !is_present {
            return self.rows.clear(slot as usize);
        }
        self.rows.write(slot as usize, |cells| {
            for (cell, column) in cells.iter_mut().zip(&writer.columns) {
                if let Some(column) = *column {
                    cell.load(&results.columns[column], row);
                }
            }
        });
    }

    /// Ends a step, and forgets the rows that were replaced more than `history` before `until`.
    pub(crate) fn end_step(&mut self, until: Time, history: Duration) {
        self.step_start = self.log.end();
        while let Some(&Change { slot, .. }) = self.log.front().filter(|c| c.time < until - history)
        {
            self.log.pop();
            let entry = &mut self.entries[slot as usize];
            entry.changes.pop_front();
            if !entry.present && entry.changes.is_empty() {
                self.keys.remove(slot);
            }
        }
        self.log.shrink();
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let changes_bytes = (4 * self.entries.len() + self.log.len()) * size_of::<Position>();
        let rows_bytes = self.rows.memory_bytes() + self.log.memory_bytes();
        self.keys.memory_bytes() + vec_bytes(&self.entries) + changes_bytes + rows_bytes
    }

    pub(crate) fn save(&self, saver: &mut Saver<'_>) {
        for (slot, key) in self.keys.iter() {
            let Entry { present, changes } = &self.entries[slot as usize];
            saver.key(Kind::TableRows, 0, key, |entry| {
                let past = changes.iter().map(|&at| (self.log.header(at), self.log.cells(at)));
                entry.set_times(past.clone().map(|(change, _)| change.time).chain([Time::MAX]));
                let past = past.map(|(change, row)| (change.was_present, row));
                for (is_present, row) in past.chain([(*present, self.rows.get(slot as usize))]) {
                    put(&[Cell::Int(is_present.into())], &mut entry.cells);
                    put(if is_present { row } else { &[] }, &mut entry.cells);
                }
            });
        }
    }

    pub(crate) fn restore(definition: &rules::Table, mut loader: Loader<'_>) -> Restored<Self> {
        let (mut table, mut replaced) = (Self::empty(definition), Vec::new());
        let types = Vec::from_iter(definition.fields.iter().map(|field| field.ty.clone()));
        let key_types = Vec::from_iter(definition.key.iter().map(|&field| types[field].clone()));
        loader.each(Kind::TableRows, 0, &key_types, |stored| {
            let (slot, mut times) = (table.keys.restore(&stored.key)?, stored.times()?);
            let mut version = || match stored.cells.cell(&Type::Bool)? {
                Cell::Int(1) => Ok((true, stored.cells.row(&types)?)),
                _ => Ok((false, vec![Cell::Null; types.len()])),
            };
            ensure(times.pop() == Some(Time::MAX))?;
            let (mut present, mut row) = version()?;
            for time in times {
                let (is_present, next) = version()?;
                let was_present = std::mem::replace(&mut present, is_present);
                let change = Change { time, slot, was_present, is_present };
                replaced.push((change, std::mem::replace(&mut row, next)));
            }
            table.rows.set(slot as usize, &row);
            table.entries.push(Entry { present, changes: VecDeque::new() });
            Ok(())
        })?;
        replaced.sort_by_key(|(change, _)| change.time);
        for (change, row) in replaced {
            let position = table.log.push(change, |cells| Cell::copy_all(&row, cells));
            table.entries[change.slot as usize].changes.push_back(position);
        }
        table.step_start = table.log.end();
        loader.finish().map(|()| table)
    }
}
