//! Runs the commonest queries a column at a time.
//!
//! A query of one stream, with no state but its window, takes its events in *chunks*. The fields
//! that it needs are gathered into columns, the window adds a column for each aggregate, and
//! `HAVING` and `SELECT` run over those columns. The window's state is the same as when it runs a
//! row at a time, so a step with only a few events does that instead.

use std::ops::Range;

use fogcep_model::columns::{Column, Events, as_range};
use fogcep_model::rules::{self, Aggregate, Expr, ExprKind, Pick, Program, Query, Rule};
use fogcep_model::{Field, Time};

use super::select::{Select, Sink};
use super::window::Window;
use crate::expr::Formula;
use crate::output::Identity;
use crate::state::{Slot, intern};
use crate::step::Selected;
use crate::{Filter, Overload};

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
    /// Room for the slot of each row's group.
    pub(super) slots: &'a mut Vec<Slot>,
}

impl Chunk<'_> {
    pub(super) fn rows(&self) -> Range<usize> {
        0..self.times.len()
    }
}

pub(super) struct Columnar {
    /// The columns are the aggregates' values, their arguments, the keys, and then other fields.
    table: Events,
    aggregate_count: usize,
    key_count: usize,
    /// The formula of each column after the values.
    gathered: Vec<Formula>,
    /// `HAVING` and `SELECT`. This is None if the window closes later and gives its own results.
    results: Option<(Option<Filter>, Vec<Formula>)>,
    slots: Vec<Slot>,
    all_rows: Vec<u32>,
}

impl Columnar {
    /// Returns None if the query needs something that only the path by rows has.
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
            formula.append(events, rows, sink.step.env(Time::MIN, &[]), column);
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
            values[number].append(&self.table, passing, sink.step.env(Time::MIN, &[]), column);
        })
    }
}

/// Rewrites an expression to read the table, and adds the fields that it needs to the table's
/// columns. Returns None if the expression reads where the window starts.
fn over_table(expr: &Expr, first_key: usize, columns: &mut Vec<Expr>) -> Option<Expr> {
    let (mut expr, mut fits) = (expr.clone(), true);
    expr.rewrite(&mut |part| {
        let column = match part.kind {
            ExprKind::Key(key) => rules::Column::Field(first_key + key),
            ExprKind::WindowEnd => rules::Column::Time,
            ExprKind::Aggregate { .. } | ExprKind::Field { .. } => {
                rules::Column::Field(intern(columns, part))
            }
            _ => return fits &= part.kind != ExprKind::WindowStart,
        };
        part.kind = ExprKind::Field { source: 0, pick: Pick::Current, column };
    });
    fits.then_some(expr)
}
