//! `FILL`: results for a group's empty tumbling windows.
//!
//! A group is remembered from its last full window until an empty one comes that may not be filled.
//! `NULL` and `PREVIOUS` give each result as its window closes. `LINEAR` waits for the end of a
//! *run* of empty windows. It interpolates if a full window ends the run, and gives nulls if the
//! limit does. So no group keeps the others waiting for longer than the limit.

use fogcep_model::rules::{self, Aggregate, FillWith};
use fogcep_model::{Duration, Time, Type};

use super::periods::{Bounds, Periods};
use super::{Open, Select, Sink};
use crate::Overload;
use crate::aggregate::{Aggregator, interpolate};
use crate::input::Layout;
use crate::output::Identity;
use crate::snapshot::{Kind, Loader, Restored, Saver, ensure, put};
use crate::state::{Cell, Keys, Rows, Slot, entry, vec_bytes};

pub(super) struct Fill {
    clause: rules::Fill,
    keys: Keys,
    /// The slots in use.
    groups: Vec<Slot>,
    /// For each group, where its last full window ended.
    ends: Vec<Time>,
    /// That window's aggregates. A timed aggregate has the reading that still stands instead.
    aggregates: Rows,
    /// That window's bare fields.
    newest: Rows,
    /// The first window of the oldest run that `LINEAR` has not decided.
    oldest_run: Option<Bounds>,
    next: Vec<Cell>,
}

impl Fill {
    pub(super) fn new(clause: rules::Fill, select: &Select, layout: &Layout<'_>) -> Self {
        Self {
            clause,
            keys: Keys::new(layout.key_count()),
            groups: Vec::new(),
            ends: Vec::new(),
            aggregates: Rows::new(select.aggregators.len()),
            newest: Rows::new(select.kept.cells.len()),
            oldest_run: None,
            next: vec![Cell::Null; select.aggregators.len()],
        }
    }

    /// Takes a group that had events in the window, and whose aggregates were last computed.
    pub(super) fn note_full(
        &mut self,
        open: &mut Open,
        open_slot: Slot,
        window: Bounds,
        periods: &Periods,
        sink: &mut Sink<'_>,
    ) -> Result<(), Overload> {
        let states = open.groups.get(open_slot).iter();
        for ((next, value), state) in self.next.iter_mut().zip(sink.aggregates()).zip(states) {
            next.clone_from(Aggregator::standing(state).as_ref().unwrap_or(value));
        }
        let (slot, is_new) = self.keys.insert(open.keys.key(open_slot));
        if is_new {
            self.groups.push(slot);
        } else if self.clause.with == FillWith::Linear {
            self.give_run(slot, window.start, Some(window.end), periods, sink)?;
        }
        *entry(&mut self.ends, slot) = window.end;
        self.aggregates.set(slot as usize, &self.next);
        self.newest.set(slot as usize, open.newest.get(open_slot as usize));
        Ok(())
    }

    /// Takes all the groups that had no events in the window.
    pub(super) fn note_empty(
        &mut self,
        window: Bounds,
        periods: &Periods,
        sink: &mut Sink<'_>,
    ) -> Result<(), Overload> {
        let is_linear = self.clause.with == FillWith::Linear;
        let mut oldest_run = Time::MAX;
        for index in (0..self.groups.len()).rev() {
            let slot = self.groups[index];
            let last_end = self.ends[slot as usize];
            if last_end == window.end {
                continue;
            }
            if window.start >= last_end + self.clause.limit || window.end >= sink.step.clocks_until
            {
                if is_linear {
                    self.give_run(slot, window.start, None, periods, sink)?;
                }
                self.keys.remove(self.groups.swap_remove(index));
            } else if is_linear {
                oldest_run = oldest_run.min(last_end);
            } else {
                self.give(slot, window, None, sink)?;
            }
        }
        if self.oldest_run.map_or(Time::MAX, |run| run.start) != oldest_run {
            self.oldest_run = oldest_run.is_finite().then(|| periods.around(oldest_run));
        }
        Ok(())
    }

    /// Gives the group's empty windows before `run_end`, towards the full one that ends at
    /// `next_end` if there is one.
    fn give_run(
        &self,
        slot: Slot,
        run_end: Time,
        next_end: Option<Time>,
        periods: &Periods,
        sink: &mut Sink<'_>,
    ) -> Result<(), Overload> {
        let last_end = self.ends[slot as usize];
        let since_last = |end: Time| (end - last_end).micros() as f64;
        let mut start = last_end;
        while start < run_end {
            let window = periods.around(start);
            let fraction = next_end.map(|next_end| since_last(window.end) / since_last(next_end));
            self.give(slot, window, fraction, sink)?;
            start = window.end;
        }
        Ok(())
    }

    /// Gives one empty window. Under `LINEAR` it lies that fraction of the way to the next full
    /// one.
    fn give(
        &self,
        slot: Slot,
        Bounds { start, end }: Bounds,
        fraction: Option<f64>,
        sink: &mut Sink<'_>,
    ) -> Result<(), Overload> {
        let (last, faults) = (self.aggregates.get(slot as usize), sink.step.faults);
        let repeats = self.clause.with == FillWith::Previous;
        sink.invent(start, end, |select, number| {
            let (aggregator, last) = (&select.aggregators[number], &last[number]);
            match (aggregator.function(), fraction) {
                (Aggregate::Count | Aggregate::CountDistinct, _) => Cell::Int(0),
                _ if aggregator.is_timed() => aggregator.flat(last, start, end, faults),
                _ if repeats => last.clone(),
                (_, Some(part)) => {
                    between(last, &self.next[number], part, &select.aggregates[number].0.ty)
                }
                (_, None) => Cell::Null,
            }
        });
        let newest = if repeats { self.newest.get(slot as usize) } else { &[] };
        sink.give(end, Identity::default(), self.keys.key(slot), newest)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.groups.is_empty()
    }

    pub(super) fn undecided_from(&self) -> Option<Time> {
        self.oldest_run.map(|first_window| first_window.end)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let rows_bytes = self.aggregates.memory_bytes() + self.newest.memory_bytes();
        self.keys.memory_bytes() + vec_bytes(&self.groups) + vec_bytes(&self.ends) + rows_bytes
    }

    pub(super) fn save(&self, saver: &mut Saver<'_>) {
        for (slot, key) in self.keys.iter().map(|(slot, key)| (slot as usize, key)) {
            saver.key(Kind::Fill, 0, key, |entry| {
                entry.set_times([self.ends[slot]]);
                put(
                    self.aggregates.get(slot).iter().chain(self.newest.get(slot)),
                    &mut entry.cells,
                );
            });
        }
    }

    /// `current` is the window that has not closed yet.
    pub(super) fn restore(
        &mut self,
        select: &Select,
        current: Bounds,
        periods: &Periods,
        loader: &mut Loader<'_>,
    ) -> Restored {
        let aggregates = select.aggregators.iter().zip(&select.aggregates);
        let types =
            aggregates.map(|(own, (expr, _))| if own.is_timed() { &Type::Float } else { &expr.ty });
        let closed = periods.around(current.start - Duration::from_micros(1));
        loader.each(Kind::Fill, 0, &select.key_types, |stored| {
            let (slot, end) = (self.keys.restore(&stored.key)?, stored.time()?);
            self.groups.push(slot);
            *entry(&mut self.ends, slot) = end;
            self.aggregates.set(slot as usize, &stored.cells.row(types.clone())?);
            self.newest.set(slot as usize, &stored.cells.row(&select.kept_types)?);
            ensure(end <= current.start && closed.start < end + self.clause.limit)
        })?;
        let runs = self
            .ends
            .iter()
            .filter(|&&end| end < current.start && self.clause.with == FillWith::Linear);
        self.oldest_run = runs.min().map(|&start| periods.around(start));
        Ok(())
    }
}

/// Interpolates two cells. Whole numbers are rounded, and anything but a number gives null.
fn between(from: &Cell, to: &Cell, fraction: f64, ty: &Type) -> Cell {
    match (from, to) {
        (&Cell::Float(from), &Cell::Float(to)) => Cell::Float(interpolate(from, to, fraction)),
        (&Cell::Int(from), &Cell::Int(to)) if *ty != Type::Bool => {
            Cell::Int(interpolate(from as f64, to as f64, fraction).round() as i64)
        }
        _ => Cell::Null,
    }
}
