//! `JOIN WITHIN`, `JOIN LATEST` and joins with tables.
//!
//! Joins apply from left to right, each filling its own source's cells in the event's row and
//! passing the row on once for each partner. The equalities of `ON` are a hashed key, in which a
//! null meets nothing. A pair is found when its later side comes, so rows stay in order of time.

mod buffer;
mod plan;

use fogcep_model::Time;
use fogcep_model::columns::EventId;
use fogcep_model::rules::{self, Expr};
use smallvec::SmallVec;

use self::buffer::Buffers;
use self::plan::Join;
use crate::Overload;
use crate::expr::Compiled;
use crate::input::{Arrival, Layout};
use crate::output::Identity;
use crate::snapshot::{Loader, Restored, Saver};
use crate::state::Cell;
use crate::status::MAX_RESULTS_PER_EVENT;
use crate::step::Step;

type Key = SmallVec<[Cell; 4]>;

/// Takes a row that has been through all joins.
pub(super) type Joined<'a> = dyn FnMut(Identity, &mut [Cell]) -> Result<(), Overload> + 'a;

pub(super) struct Joins {
    joins: Vec<Join>,
    buffers: Vec<Buffers>,
}

impl Joins {
    /// Completes the layout. Also returns, for each join, the conditions on its right side alone.
    pub(super) fn new<'e>(
        all: &'e [rules::Join],
        layout: &mut Layout<'_>,
    ) -> (Self, Vec<Vec<&'e Expr>>) {
        let planned = all.iter().zip(1..).map(|(join, source)| Join::new(join, source, layout));
        let (mut joins, shared): (Vec<_>, _) = planned.unzip();
        let buffers = joins.iter_mut().zip(all).map(|(own, join)| own.finish(join.kind, layout));
        (Self { buffers: buffers.collect(), joins }, shared)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.joins.is_empty()
    }

    /// Takes an event of any source, whose cells are filled.
    pub(super) fn take(
        &mut self,
        arrival: &Arrival<'_>,
        cells: &mut [Cell],
        step: &Step<'_>,
        joined: &mut Joined<'_>,
    ) -> Result<(), Overload> {
        self.forget_before(arrival.time);
        let mut pass = Pass { time: arrival.time, step, cells, joined, rows: 0 };
        match arrival.source.checked_sub(1) {
            None => {
                pass.left(&self.joins, &mut self.buffers, arrival.identify(Identity::default()))
            }
            Some(join) => {
                let id = arrival.events.id(arrival.row);
                pass.right(&self.joins[join..], &mut self.buffers[join..], id)
            }
        }
    }

    pub(super) fn forget_before(&mut self, time: Time) {
        self.buffers.iter_mut().for_each(|buffers| buffers.forget_before(time));
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.buffers.iter().map(Buffers::memory_bytes).sum()
    }

    pub(super) fn save(&self, saver: &mut Saver<'_>) {
        self.joins.iter().zip(&self.buffers).for_each(|(join, own)| own.save(&join.schema, saver));
    }

    pub(super) fn restore(&mut self, loader: &mut Loader<'_>) -> Restored {
        self.joins
            .iter()
            .zip(&mut self.buffers)
            .try_for_each(|(join, own)| own.restore(&join.schema, loader))
    }
}

/// One event's way through the joins.
struct Pass<'a, 'j> {
    time: Time,
    step: &'a Step<'a>,
    cells: &'a mut [Cell],
    joined: &'a mut Joined<'j>,
    /// How many rows the event has made in all joins.
    rows: usize,
}

impl Pass<'_, '_> {
    /// Takes a row to the left side of the first of these joins.
    fn left(
        &mut self,
        joins: &[Join],
        buffers: &mut [Buffers],
        identity: Identity,
    ) -> Result<(), Overload> {
        let ([join, joins @ ..], [own, buffers @ ..]) = (joins, buffers) else {
            return (self.joined)(identity, self.cells);
        };
        let mut has_partner = false;
        match (self.key(&join.left_key), own) {
            (None, _) => {}
            (Some(key), Buffers::Within(sides)) => {
                let (left, right) = &mut **sides;
                left.push(&key, self.time, identity, |kept| join.left.copy(self.cells, kept));
                self.step.check_memory(self.time, left.memory_bytes())?;
                for (id, kept) in right.rows(&key) {
                    join.right.put_back(kept, self.cells);
                    if self.accepts(join)? {
                        self.left(joins, buffers, identity.event(join.source, id))?;
                    }
                }
            }
            (Some(key), Buffers::Latest(newest)) => {
                if let Some((id, kept)) = newest.get(&key) {
                    join.right.put_back(kept, self.cells);
                    has_partner = self.accepts(join)?;
                    if has_partner {
                        self.left(joins, buffers, identity.event(join.source, id))?;
                    }
                }
            }
            (Some(key), Buffers::None) => {
                has_partner = self.with_table(join, &key, joins, buffers, identity)?;
            }
        }
        if join.outer && !has_partner {
            join.right.cells.iter().for_each(|&cell| self.cells[cell] = Cell::Null);
            self.left(joins, buffers, identity)?;
        }
        Ok(())
    }

    /// Passes the row on with each of its partners in a table, in the order of their keys. Returns
    /// whether the row has a partner.
    fn with_table(
        &mut self,
        join: &Join,
        key: &[Cell],
        joins: &[Join],
        buffers: &mut [Buffers],
        identity: Identity,
    ) -> Result<bool, Overload> {
        let Some((table, fields)) = &join.table else { return Ok(false) };
        let table = &self.step.tables[*table];
        let load = |row: &[Cell], cells: &mut [Cell]| {
            let places = join.right.cells.iter().zip(fields);
            places.for_each(|(&cell, &field)| cells[cell].clone_from(&row[field]));
        };
        let by_key = table.get(key, self.time).map(|row| (key, row));
        let scan = key.is_empty().then(|| table.rows(self.time));
        let mut partners = SmallVec::<[_; 8]>::new();
        for (key, row) in by_key.into_iter().chain(scan.into_iter().flatten()) {
            load(row, self.cells);
            if self.accepts(join)? {
                partners.push((key, row));
            }
        }
        partners.sort_unstable_by_key(|&(key, _)| key);
        for (key, row) in &partners {
            load(row, self.cells);
            self.left(joins, buffers, key.iter().fold(identity, Identity::cell))?;
        }
        Ok(!partners.is_empty())
    }

    /// Takes an event to the right side of the first of these joins.
    fn right(
        &mut self,
        joins: &[Join],
        buffers: &mut [Buffers],
        id: EventId,
    ) -> Result<(), Overload> {
        let ([join, joins @ ..], [own, buffers @ ..]) = (joins, buffers) else { return Ok(()) };
        let Some(key) = self.key(&join.right_key) else { return Ok(()) };
        let keep = |kept: &mut [Cell]| join.right.copy(self.cells, kept);
        match own {
            Buffers::Within(sides) => {
                let (left, right) = &mut **sides;
                right.push(&key, self.time, id, keep);
                for (identity, kept) in left.rows(&key) {
                    join.left.put_back(kept, self.cells);
                    if self.accepts(join)? {
                        self.left(joins, buffers, identity.event(join.source, id))?;
                    }
                }
            }
            Buffers::Latest(newest) => newest.set(&key, id, keep),
            Buffers::None => {}
        }
        Ok(())
    }

    /// Evaluates a join key. Returns None if a part of the key is null.
    fn key(&self, parts: &[Compiled]) -> Option<Key> {
        let rows = [&*self.cells];
        let env = self.step.env(self.time, &rows);
        let mut key = Key::new();
        for part in parts {
            key.push(part.cell(&env));
        }
        (!key.iter().any(Cell::is_null)).then_some(key)
    }

    /// Whether the row meets the rest of `ON`.
    fn accepts(&mut self, join: &Join) -> Result<bool, Overload> {
        let rows = [&*self.cells];
        let env = self.step.env(self.time, &rows);
        let accepts = Compiled::all_hold(&join.conditions, &env);
        self.rows += usize::from(accepts);
        if self.rows > MAX_RESULTS_PER_EVENT {
            return Err(Overload::results(self.time));
        }
        Ok(accepts)
    }
}
