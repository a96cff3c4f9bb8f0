//! Tests `HAVING` on slice rows that are whole windows.

use fogcep_model::Duration;
use fogcep_model::columns::Events;
use fogcep_model::rules::{Body, Expr, ExprKind, Program, Rule, Slicing};

use super::{SlicePlan, Totals, next_on_grid};
use crate::aggregate::{Aggregator, Leaving};
use crate::expr::{CellIndex, Compiled, Env, Faults};
use crate::state::{Cell, Projection};

/// The numbers of the rows that the condition reads.
const NEWEST: usize = 0;
const BOUNDS: usize = 1;
const AGGREGATES: usize = 2;

/// Tells which slice rows can give a result, so that a node which has all of a group's events need
/// not send the others.
pub struct Having {
    condition: Compiled,
    newest: Projection,
    aggregators: Vec<Aggregator>,
    totals: Totals,
    plan: SlicePlan,
    length: Duration,
}

impl Having {
    /// Returns None unless the slicing serves the rule and [is its window](Slicing::is_window_of).
    pub fn new(rule: &Rule, program: &Program, slicing: &Slicing) -> Option<Self> {
        let shared = Slicing::of(rule, program).ok()?.shared_with(slicing)?;
        let Body::Query(query) = &rule.body else { return None };
        let having = query.having.as_ref();
        let having = having.filter(|_| shared == *slicing && slicing.is_window_of(rule))?;
        let (mut newest, mut aggregates) = (Projection::default(), Vec::<Expr>::new());
        let mut aggregators = Vec::new();
        let condition = Compiled::new(having, program, &mut |part| {
            let part = if let ExprKind::Key(key) = part.kind { &query.keys[key] } else { part };
            let (row, cell) = match &part.kind {
                ExprKind::Field { column, .. } => (NEWEST, newest.place(*column)),
                ExprKind::WindowStart => (BOUNDS, 0),
                ExprKind::WindowEnd => (BOUNDS, 1),
                ExprKind::Aggregate { function, argument, .. } => {
                    let ty = argument.as_ref().map(|argument| &argument.ty);
                    aggregators.push(Aggregator::new(function, ty, Leaving::Never));
                    aggregates.push(part.clone());
                    (AGGREGATES, aggregates.len() - 1)
                }
                _ => return None,
            };
            Some(CellIndex { row, cell })
        });
        let totals = Totals::new(aggregates.iter(), &query.keys, slicing)?;
        let (plan, length) = (SlicePlan::new(slicing), slicing.length);
        Some(Self { condition, newest, aggregators, totals, plan, length })
    }

    /// Returns the rows that pass, ascending. Each row must hold a whole window.
    pub fn rows(&mut self, rows: &Events) -> Vec<u32> {
        let Self { condition, newest, aggregators, totals, plan, length } = self;
        let (mut cells, faults) = (vec![Cell::Null; newest.width()], Faults::default());
        let (mut states, mut values) = (plan.empty.clone(), Vec::new());
        states.iter_mut().for_each(|states| states.open(rows.len()));
        let mut passes = |row: usize| {
            for (states, &first) in states.iter_mut().zip(&plan.columns) {
                states.merge(row, &rows.columns[first..], row, rows.id(row));
            }
            let end = next_on_grid(rows.times[row], *length);
            let start = end - *length;
            let all = aggregators.iter().zip(totals.of_states(&states, row));
            values.clear();
            values.extend(all.map(|(own, mut total)| own.finish(&mut total, start, end, &faults)));
            newest.load(rows, row, &mut cells);
            let rows: [&[Cell]; 3] = [&cells, &[start.into(), end.into()], &values];
            condition.holds(&Env { rows: &rows, time: end, tables: &[], faults: &faults })
        };
        (0..rows.len() as u32).filter(|&row| passes(row as usize)).collect()
    }
}
