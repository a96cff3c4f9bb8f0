//! The gates that implement `ON CHANGE` and `SUPPRESS`.
//!
//! A gate remembers, for each partition, the last result that passed it, and holds back those
//! that do not differ from it. `OR EVERY d` makes it forget that result after d. `SUPPRESS d` is
//! the same gate with no column to differ in.

use std::sync::Arc;

use fogcep_model::columns::Events;
use fogcep_model::rules::Rule;
use fogcep_model::{Duration, Field, Time, Type};

use crate::snapshot::{Kind, Loader, Restored, Saver, put};
use crate::state::{Cell, Keys, Rows, Timers};

pub(super) struct Gate {
    /// Each watched column, with the least difference that counts in the unit of its cells.
    columns: Vec<(usize, Option<f64>)>,
    forget_after: Option<Duration>,
    /// The rule's columns.
    fields: Arc<[Field]>,
    keys: Keys,
    passed: Rows,
    timers: Timers,
    /// The key of the result being tested, and then its watched columns.
    current: Vec<Cell>,
}

impl Gate {
    /// The rule's gates, in the order in which results meet them.
    pub(super) fn all_of(rule: &Rule) -> Vec<Self> {
        let in_cell_units = |&(column, by): &(usize, Option<f64>)| match rule.fields[column].ty {
            Type::Time | Type::Duration => (column, by.map(|seconds| (seconds * 1e6).round())),
            _ => (column, by),
        };
        let gate = |columns: Vec<_>, forget_after| Self {
            forget_after,
            fields: rule.fields.clone(),
            keys: Keys::new(rule.key_count()),
            passed: Rows::new(columns.len()),
            timers: Timers::default(),
            current: vec![Cell::Null; rule.key_count() + columns.len()],
            columns,
        };
        let on_change = rule.on_change.iter().map(|on_change| {
            gate(on_change.columns.iter().map(in_cell_units).collect(), on_change.or_every)
        });
        on_change.chain(rule.suppress.map(|quiet| gate(Vec::new(), Some(quiet)))).collect()
    }

    /// Whether that result passes. Results must come in order.
    pub(super) fn passes(&mut self, results: &Events, row: usize) -> bool {
        let time = results.times[row];
        self.forget_before(time.next());
        let key_count = self.current.len() - self.columns.len();
        let columns = (0..key_count).chain(self.columns.iter().map(|&(column, _)| column));
        for (cell, column) in self.current.iter_mut().zip(columns) {
            cell.load(&results.columns[column], row);
        }
        let (key, watched) = self.current.split_at(key_count);
        let (slot, is_first) = self.keys.insert(key);
        let passes = is_first || {
            let pairs = watched.iter().zip(self.passed.get(slot as usize));
            pairs.zip(&self.columns).any(|((new, old), &(_, by))| differs(new, old, by))
        };
        if passes {
            self.passed.set(slot as usize, watched);
            if let Some(duration) = self.forget_after {
                self.timers.set(slot, time + duration);
            }
        }
        passes
    }

    /// Drops what no result at or after `time` can need.
    #[inline]
    pub(super) fn forget_before(&mut self, time: Time) {
        while let Some((_, slot)) = self.timers.pop_before(time) {
            self.keys.remove(slot);
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.keys.memory_bytes() + self.passed.memory_bytes() + self.timers.memory_bytes()
    }

    /// `number` is the gate's place among the rule's gates. No result before `from` is still to
    /// come.
    pub(super) fn save(&self, number: usize, from: Time, saver: &mut Saver<'_>) {
        for (slot, key) in self.keys.iter().filter(|&(slot, _)| self.timers.deadline(slot) >= from)
        {
            saver.key(Kind::Gate, number, key, |entry| {
                entry.set_times([self.timers.deadline(slot)]);
                put(self.passed.get(slot as usize), &mut entry.cells);
            });
        }
    }

    pub(super) fn restore(
        &mut self,
        number: usize,
        key_types: &[Type],
        loader: &mut Loader<'_>,
    ) -> Restored {
        loader.each(Kind::Gate, number, key_types, |stored| {
            let slot = self.keys.restore(&stored.key)?;
            let types = self.columns.iter().map(|&(column, _)| &self.fields[column].ty);
            self.passed.set(slot as usize, &stored.cells.row(types)?);
            stored.time().map(|deadline| self.timers.set(slot, deadline))
        })
    }
}

fn differs(new: &Cell, old: &Cell, by: Option<f64>) -> bool {
    match (new, old, by) {
        (Cell::Int(new), Cell::Int(old), Some(by)) => new.abs_diff(*old) as f64 >= by,
        (Cell::Float(new), Cell::Float(old), Some(by)) => {
            // 20.2 - 20.1 is a hair under 0.1 in binary, and is meant to be a step of 0.1.
            let rounding = 2.0 * f64::EPSILON * new.abs().max(old.abs());
            new != old && (new - old).abs() >= by - rounding
        }
        _ => new != old,
    }
}
