//! The way of the commonest queries: a column at a time, and not a row at a time.
//!
//! A query of one stream, with no history but its window, takes its events in *chunks*. What it
//! needs of them is gathered into columns, the window adds a column for each aggregate, and
//! `HAVING` and `SELECT` run over these as over any events. The window's state is the same on both
//! ways, so a step with only a few events takes the other.

use std::ops::Range;

use fogcep_model::rules::{self, Aggregate, Expr, ExprKind, Pick, Program, Query, Rule};
use fogcep_model::{Field, Time};

use super::select::{Select, Sink};
use super::window::Window;
use crate::expr::Formula;
use crate::operator::Selected;
use crate::output::Identity;
use crate::state::Slot;
use crate::{Filter, Overload};
use fogcep_model::columns::{Column, Events, as_range};

/// Below this many events, setting up the columns costs more than it saves.
pub(super) const FEWEST_EVENTS: usize = 32;

/// So many rows of a few columns stay in the processor's first cache.
const CHUNK_ROWS: usize = 512;

/// Consecutive events that have passed `WHERE`.
pub(super) struct Chunk<'a> {
    pub(super) times: &'a [Time],
    pub(super) keys: &'a [Column],
    /// For each aggregate, its argument.
    pub(super) inputs: &'a [Column],
    /// For each aggregate, an empty column. A window with a result at each event fills it.
    pub(super) values: &'a mut [Column],
    /// For the window's own use.
    pub(super) slots: &'a mut Vec<Slot>,
}

impl Chunk<'_> {
    pub(super) fn rows(&self) -> Range<usize> {
        0..self.times.len()
    }
}

pub(super) struct Bulk {
    /// Its columns are the aggregates' values, their arguments, the keys, and other fields.
    table: Events,
    aggregate_count: usize,
    key_count: usize,
    /// For each column after the values.
    gathered: Vec<Formula>,
    /// None if the window closes later, and gives its results itself.
    results: Option<(Option<Filter>, Vec<Formula>)>,
    slots: Vec<Slot>,
    all_rows: Vec<u32>,
}

impl Bulk {
    /// None if the query's results or aggregates need what only rows have.
    pub(super) fn new(
        rule: &Rule,
        query: &Query,
        select: &Select,
        closes_later: bool,
        program: &Program,
    ) -> Option<Self> {
        let lists = select.aggregators.iter().any(|own| *own.function() == Aggregate::List);
        if select.readings.is_some() || !select.kept.cells.is_empty() || lists {
            return None;
        }
        let aggregates = select.aggregates.iter().map(|(aggregate, _)| aggregate.clone());
        let arguments = select.aggregates.iter().map(|(_, argument)| argument.clone());
        let mut columns: Vec<Expr> =
            aggregates.chain(arguments).chain(query.keys.clone()).collect();
        let (aggregate_count, key_count) = (select.aggregates.len(), query.keys.len());

        let mut results = None;
        if !closes_later {
            let mut over_table = |expr: &Expr| over_table(expr, 2 * aggregate_count, &mut columns);
            let values: Vec<_> = rule.values.iter().map(&mut over_table).collect::<Option<_>>()?;
            let having = match &query.having {
                Some(having) => Some(over_table(having).filter(|own| own.reads_only(|_| true))?),
                None => None,
            };
            let values = values.iter().map(|value| Formula::new(value, program)).collect();
            results = Some((having.map(|having| Filter::of(&having)), values));
        }
        let fields =
            columns.iter().map(|own| Field { name: rule.name.clone(), ty: own.ty.clone() });
        Some(Self {
            table: Events::new(rule.name.clone(), fields.collect()),
            aggregate_count,
            key_count,
            gathered: columns[aggregate_count..]
                .iter()
                .map(|own| Formula::new(own, program))
                .collect(),
            results,
            slots: Vec::new(),
            all_rows: Vec::new(),
        })
    }

    /// Takes a step's events through the window.
    pub(super) fn take(
        &mut self,
        selected: Selected<'_>,
        window: &mut impl Window,
        sink: &mut Sink<'_>,
    ) -> Result<(), Overload> {
        for rows in selected.rows.chunks(CHUNK_ROWS) {
            self.gather(selected.events, rows, sink);
            let (values, rest) = self.table.columns.split_at_mut(self.aggregate_count);
            let (inputs, rest) = rest.split_at(self.aggregate_count);
            let (times, keys) = (&self.table.times, &rest[..self.key_count]);
            window.add_all(Chunk { times, keys, inputs, values, slots: &mut self.slots }, sink)?;
            self.give(selected.events, rows, sink)?;
        }
        Ok(())
    }

    fn gather(&mut self, events: &Events, rows: &[u32], sink: &Sink<'_>) {
        self.table.truncate(0);
        match as_range(rows) {
            Some(range) => self.table.times.extend_from_slice(&events.times[range]),
            None => self.table.times.extend(rows.iter().map(|&row| events.times[row as usize])),
        }
        let columns = &mut self.table.columns[self.aggregate_count..];
        for (formula, column) in self.gathered.iter_mut().zip(columns) {
            formula.append(events, rows, sink.step, column);
        }
    }

    fn give(&mut self, events: &Events, rows: &[u32], sink: &mut Sink<'_>) -> Result<(), Overload> {
        let Some((having, values)) = &mut self.results else { return Ok(()) };
        let passing = match having {
            Some(having) => having.rows_counting(&self.table, sink.step.faults),
            None => {
                self.all_rows.extend(self.all_rows.len() as u32..rows.len() as u32);
                &self.all_rows[..rows.len()]
            }
        };
        let ids = passing.iter().map(|&row| events.id(rows[row as usize] as usize));
        let behind = ids.map(|id| (id.time, Identity::default().event(0, id)));
        sink.output.push_columns(behind, |number, column| {
            values[number].append(&self.table, passing, sink.step, column);
        })
    }
}

/// The expression as one over the table, to whose columns it adds the fields that it reads. None if
/// it reads where the window starts.
fn over_table(expr: &Expr, first_key: usize, columns: &mut Vec<Expr>) -> Option<Expr> {
    let (mut expr, mut fits) = (expr.clone(), true);
    expr.rewrite(&mut |part| {
        let column = match part.kind {
            ExprKind::Key(key) => rules::Column::Field(first_key + key),
            ExprKind::WindowEnd => rules::Column::Time,
            ExprKind::Aggregate { .. } | ExprKind::Field { .. } => {
                let known = columns.iter().position(|own| own == part);
                columns.extend(known.is_none().then(|| part.clone()));
                rules::Column::Field(known.unwrap_or(columns.len() - 1))
            }
            _ => return fits &= part.kind != ExprKind::WindowStart,
        };
        part.kind = ExprKind::Field { source: 0, pick: Pick::Current, column };
    });
    fits.then_some(expr)
}
