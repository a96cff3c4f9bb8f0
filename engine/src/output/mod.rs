//! Takes an operator's results to the rule's stream.
//!
//! Results leave ordered by time and then by partition key, and otherwise as they were pushed.
//! `ON CHANGE` and `SUPPRESS` see them in that order, and those that pass are numbered.

mod content;
mod gate;
mod identity;
mod order;

use std::collections::BTreeMap;

use fogcep_model::columns::{Column, Origin, ResultId, Results};
use fogcep_model::rules::{Program, Rule, Version};
use fogcep_model::{Time, Value};

use self::content::ByContent;
use self::gate::Gate;
pub(crate) use self::identity::Identity;
use self::order::Order;
use crate::Overload;
use crate::expr::{Compiled, Env};
use crate::snapshot::{Kind, Loader, Restored, Saver, put_values};
use crate::state::Cell;

/// The size of a result's id, time, origin and ordinal.
const ROW_OVERHEAD_BYTES: usize = 36;

pub(crate) struct Output {
    version: Version,
    key_count: usize,
    /// The results that were pushed but not yet released. Release fills in origins and ordinals.
    staged: Results,
    /// The memory of the results pushed for the current batch, and of those held over.
    pushed_bytes: usize,
    limit_bytes: usize,
    gates: Vec<Gate>,
    order: Order,
    by_content: Option<ByContent>,
}

impl Output {
    pub(crate) fn new(rule: &Rule, limit_bytes: usize) -> Self {
        Self {
            version: rule.version,
            key_count: rule.key_count(),
            staged: Results::new(rule),
            pushed_bytes: 0,
            limit_bytes,
            gates: Gate::all_of(rule),
            order: Order::default(),
            by_content: None,
        }
    }

    pub(crate) fn in_program(rule: &Rule, program: &Program, limit_bytes: usize) -> Self {
        Self { by_content: ByContent::of(rule, program), ..Self::new(rule, limit_bytes) }
    }

    /// Adds a result at `env.time`, with one expression for each of the rule's columns.
    #[inline]
    pub(crate) fn push(
        &mut self,
        mut identity: Identity,
        values: &[Compiled],
        env: &Env<'_>,
    ) -> Result<(), Overload> {
        let mut bytes = ROW_OVERHEAD_BYTES + 8 * values.len();
        let columns = self.staged.events.columns.iter_mut();
        for (number, (value, column)) in values.iter().zip(columns).enumerate() {
            let mut computed = None;
            let cell = value.lend(env, &mut computed);
            if number < self.key_count {
                identity = identity.cell(cell);
            }
            bytes += cell.heap_bytes();
            cell.append_to(column);
        }
        self.end_row(env.time, identity, bytes)
    }

    /// Adds a result with one value for each of the rule's columns.
    pub(crate) fn push_values(
        &mut self,
        time: Time,
        identity: Identity,
        values: &[Value],
    ) -> Result<(), Overload> {
        let identity = values[..self.key_count].iter().fold(identity, Identity::value);
        let heap_bytes: usize = values.iter().map(|value| Cell::from(value).heap_bytes()).sum();
        self.append_values(values);
        self.end_row(time, identity, ROW_OVERHEAD_BYTES + 8 * values.len() + heap_bytes)
    }

    /// Adds results a column at a time. `behind` gives each result's time and identity, and `fill`
    /// appends their values to the column of that number.
    #[inline]
    pub(crate) fn push_columns(
        &mut self,
        behind: impl Iterator<Item = (Time, Identity)>,
        mut fill: impl FnMut(usize, &mut Column),
    ) -> Result<(), Overload> {
        let Results { events, ids } = &mut self.staged;
        let (first, mut bytes) = (ids.len(), 0);
        for (number, column) in events.columns.iter_mut().enumerate() {
            let before = column.shallow_bytes();
            fill(number, column);
            bytes += column.shallow_bytes() - before;
        }
        let (keys, mut key) = (&events.columns[..self.key_count], Cell::Null);
        for (row, (time, mut identity)) in (first..).zip(behind) {
            for column in keys {
                key.load(column, row);
                identity = identity.cell(&key);
            }
            events.times.push(time);
            ids.push(identity.finish(self.version, time));
        }
        bytes += ROW_OVERHEAD_BYTES * (ids.len() - first);
        events.times.get(first).copied().map_or(Ok(()), |time| self.count(time, bytes))
    }

    fn append_values(&mut self, values: &[Value]) {
        let columns = self.staged.events.columns.iter_mut();
        columns.zip(values).for_each(|(column, value)| column.push(value));
    }

    #[inline]
    fn end_row(&mut self, time: Time, identity: Identity, bytes: usize) -> Result<(), Overload> {
        self.staged.events.times.push(time);
        self.staged.ids.push(identity.finish(self.version, time));
        self.count(time, bytes)
    }

    #[inline]
    fn count(&mut self, time: Time, bytes: usize) -> Result<(), Overload> {
        self.pushed_bytes += bytes;
        if self.pushed_bytes > self.limit_bytes {
            return Err(Overload::memory(time, "output", self.limit_bytes));
        }
        Ok(())
    }

    /// Starts to count the results of another batch against the limit.
    #[inline]
    pub(crate) fn begin_batch(&mut self) {
        self.pushed_bytes = self.held_bytes();
    }

    /// Moves the results before `until` into `released`, which is empty, and holds the others.
    #[inline]
    pub(crate) fn release(&mut self, until: Time, released: &mut Results) {
        if !self.staged.ids.is_empty() {
            self.release_staged(until, released);
        }
        self.gates.iter_mut().for_each(|gate| gate.forget_before(until));
    }

    fn release_staged(&mut self, until: Time, released: &mut Results) {
        let Self { staged, order, gates, key_count, .. } = self;
        let count = staged.ids.len();
        staged.events.origins.resize(count, Origin::default());
        staged.events.ordinals.resize(count, 0);
        let all_due = staged.events.times[count - 1] < until;
        if all_due && gates.is_empty() && order::is_ordered(&staged.events, *key_count) {
            std::mem::swap(staged, released);
        } else {
            let events = &staged.events;
            let due = order.sort_before(until, events, *key_count);
            let held: Vec<_> = match due.len() == count {
                true => Vec::new(),
                false => (0..count).filter(|&row| events.times[row] >= until).collect(),
            };
            due.retain(|&row| gates.iter_mut().all(|gate| gate.passes(events, row as usize)));
            released.extend(staged, due.iter().map(|&row| row as usize));
            if held.is_empty() {
                staged.clear();
            } else {
                let events = events.select(held.iter().copied());
                *staged =
                    Results { events, ids: held.iter().map(|&row| staged.ids[row]).collect() };
            }
        }
        released.events.number();
        self.by_content.iter_mut().for_each(|ids| ids.name(released, self.version));
    }

    #[inline]
    fn held_bytes(&self) -> usize {
        if self.staged.ids.is_empty() { 0 } else { self.staged.events.size_bytes() }
    }

    /// The memory that the output keeps between steps.
    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.held_bytes() + self.gates.iter().map(Gate::memory_bytes).sum::<usize>()
    }

    /// No result before `from` is still to come.
    pub(crate) fn save(&self, from: Time, saver: &mut Saver<'_>) {
        self.gates.iter().enumerate().for_each(|(number, gate)| gate.save(number, from, saver));
        let Results { events, ids } = &self.staged;
        let mut by_key = BTreeMap::<Vec<Cell>, Vec<usize>>::new();
        for row in 0..ids.len() {
            let key = (0..self.key_count).map(|column| Cell::from(&events.value(row, column)));
            by_key.entry(key.collect()).or_default().push(row);
        }
        for (key, rows) in by_key {
            saver.key(Kind::Held, 0, &key, |entry| {
                entry.set_times(rows.iter().map(|&row| events.times[row]));
                for row in rows {
                    entry.hashes.extend([(ids[row].0 >> 64) as u64, ids[row].0 as u64]);
                    put_values(&events.values(row), &mut entry.cells);
                }
            });
        }
    }

    pub(crate) fn restore(&mut self, loader: &mut Loader<'_>) -> Restored {
        let types = Vec::from_iter(self.staged.events.fields.iter().map(|field| field.ty.clone()));
        let key_types = &types[..self.key_count];
        for (number, gate) in self.gates.iter_mut().enumerate() {
            gate.restore(number, key_types, loader)?;
        }
        loader.each(Kind::Held, 0, key_types, |stored| {
            for (time, [high, low]) in stored.entry.row_times().zip(stored.hashes()?) {
                self.append_values(&stored.cells.values(&types)?);
                self.staged.ids.push(ResultId(u128::from(high) << 64 | u128::from(low)));
                self.staged.events.times.push(time);
            }
            Ok(())
        })
    }
}
