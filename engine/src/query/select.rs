//! Computes the inputs of aggregates from events, and `SELECT` and `HAVING` from windows.

use fogcep_model::rules::{Aggregate, Expr, ExprKind, Query, Rule};
use fogcep_model::{Time, Type, Value};

use crate::Overload;
use crate::aggregate::{Aggregator, Groups, Leaving};
use crate::expr::{CellIndex, Compiled};
use crate::input::{Kept, Layout};
use crate::output::{Identity, Output};
use crate::state::{Cell, Partitions, Slot, intern};
use crate::step::Step;

/// The numbers of the rows that a result is computed from.
const NEWEST: usize = 0;
const KEY: usize = 1;
const SUMMARY: usize = 2;

/// The first cells of a summary. The aggregates follow.
const START: usize = 0;
const END: usize = 1;
const BOUNDS: usize = 2;

/// What [`Select`] needs to know of a window.
#[derive(Clone, Copy)]
pub(super) struct Traits {
    pub(super) leaving: Leaving,
    /// Whether results come after their events, whose bare fields must then be kept.
    pub(super) closes_later: bool,
    /// Whether the window starts at its oldest event, and not at a time that is known in advance.
    pub(super) starts_at_oldest: bool,
}

/// A query's aggregates and columns.
pub(super) struct Select {
    pub(super) aggregators: Vec<Aggregator>,
    /// Each aggregate that the query names, and its argument.
    pub(super) aggregates: Vec<(Expr, Expr)>,
    arguments: Vec<Compiled>,
    /// The aggregate that gives the oldest event's time, if the window's start needs it.
    oldest: Option<usize>,
    /// What each partition remembers for the aggregates that look back, if any does.
    pub(super) readings: Option<Partitions>,
    /// The newest event's cells that a window which closes later must keep.
    pub(super) kept: Kept,
    pub(super) kept_types: Vec<Type>,
    pub(super) key_types: Vec<Type>,
    having: Option<Compiled>,
    values: Vec<Compiled>,
    summary: Vec<Cell>,
}

impl Select {
    pub(super) fn new(rule: &Rule, query: &Query, traits: Traits, layout: &mut Layout<'_>) -> Self {
        let (program, mut kept) = (layout.program, Kept::default());
        let (mut aggregates, mut reads_start) = (Vec::<Expr>::new(), false);
        let mut resolve = |part: &Expr| match part.kind {
            ExprKind::Key(cell) => Some(CellIndex { row: KEY, cell }),
            ExprKind::WindowStart => {
                reads_start = true;
                Some(CellIndex { row: SUMMARY, cell: START })
            }
            ExprKind::WindowEnd => Some(CellIndex { row: SUMMARY, cell: END }),
            ExprKind::Aggregate { .. } => {
                Some(CellIndex { row: SUMMARY, cell: BOUNDS + intern(&mut aggregates, part) })
            }
            _ => {
                let cell = layout.cell(part)?;
                let cell = if traits.closes_later { kept.place(cell) } else { cell };
                Some(CellIndex { row: NEWEST, cell })
            }
        };
        let mut compile = |expr| Compiled::new(expr, program, &mut resolve);
        let values = rule.values.iter().map(&mut compile).collect();
        let having = query.having.as_ref().map(compile);

        let mut select = Self {
            aggregators: Vec::new(),
            aggregates: Vec::new(),
            arguments: Vec::new(),
            oldest: None,
            readings: None,
            kept_types: layout.types(kept.cells.iter().copied()),
            key_types: layout.key_types(),
            kept,
            having,
            values,
            summary: vec![Cell::Null; BOUNDS],
        };
        let any_value = Expr { ty: Type::Int, kind: ExprKind::Literal(Value::Int(1)) };
        for aggregate in &aggregates {
            if let ExprKind::Aggregate { function, argument, .. } = &aggregate.kind {
                let argument = argument.as_deref().unwrap_or(&any_value);
                select.add_aggregate(function, &argument.ty, traits.leaving);
                select.arguments.push(layout.compile(argument));
                select.aggregates.push((aggregate.clone(), argument.clone()));
            }
        }
        let is_timed = select.aggregators.iter().any(Aggregator::is_timed);
        if traits.starts_at_oldest && (reads_start || is_timed) {
            // This aggregate has no argument. Its input is the row's time, which `prepare` fills
            // in.
            select.oldest = Some(select.aggregators.len());
            select.add_aggregate(&Aggregate::First, &Type::Time, traits.leaving);
        }
        let looking_back = select.aggregators.iter().filter(|own| own.looks_back());
        let types = Vec::from_iter(looking_back.map(|own| own.input_types()[0].clone()));
        select.readings = (!types.is_empty()).then(|| Partitions::new(layout.key_types(), types));
        select
    }

    fn add_aggregate(&mut self, function: &Aggregate, takes: &Type, leaving: Leaving) {
        self.aggregators.push(Aggregator::new(function, Some(takes), leaving));
        self.summary.push(Cell::Null);
    }

    /// Makes room for the accumulators of groups.
    pub(super) fn groups(&self) -> Groups {
        Groups::new(&self.aggregators)
    }

    /// The type of each cell in a row of inputs.
    pub(super) fn input_types(&self) -> impl Iterator<Item = &Type> {
        self.aggregators.iter().flat_map(Aggregator::input_types)
    }

    /// Overwrites a row of inputs with those of an event.
    #[inline(always)]
    pub(super) fn prepare(
        &mut self,
        step: &Step<'_>,
        time: Time,
        event: &[Cell],
        key_count: usize,
        inputs: &mut [Cell],
    ) {
        if self.readings.is_some() {
            self.prepare_looking_back(step, time, event, key_count, inputs);
        } else {
            let rows = [event];
            let env = step.env(time, &rows);
            for (argument, input) in self.arguments.iter().zip(&mut *inputs) {
                argument.store(&env, input);
            }
        }
        if let (Some(_), Some(last)) = (self.oldest, inputs.last_mut()) {
            *last = time.into();
        }
    }

    fn prepare_looking_back(
        &mut self,
        step: &Step<'_>,
        time: Time,
        event: &[Cell],
        key_count: usize,
        mut inputs: &mut [Cell],
    ) {
        let Some(readings) = &mut self.readings else { return };
        let slot = readings.slot(&event[..key_count]);
        readings.rows.write(slot, |readings| {
            let mut readings = readings.iter_mut();
            for (aggregator, argument) in self.aggregators.iter().zip(&self.arguments) {
                let input;
                (input, inputs) =
                    std::mem::take(&mut inputs).split_at_mut(aggregator.input_width());
                argument.store(&step.env(time, &[event]), &mut input[0]);
                if aggregator.looks_back()
                    && let Some(reading) = readings.next()
                {
                    aggregator.prepare(time, reading, input, step.faults);
                }
            }
        });
    }
}

/// Where a window gives its results.
pub(super) struct Sink<'a> {
    pub(super) select: &'a mut Select,
    pub(super) step: &'a Step<'a>,
    pub(super) output: &'a mut Output,
}

impl Sink<'_> {
    /// Computes the aggregates of a group. With no `start`, its window starts at its oldest event.
    #[inline(always)]
    pub(super) fn summarize(
        &mut self,
        groups: &mut Groups,
        group: Slot,
        start: Option<Time>,
        end: Time,
    ) {
        let Select { aggregators, oldest, summary, .. } = &mut *self.select;
        let (states, faults) = (groups.get(group), self.step.faults);
        let start = match *oldest {
            Some(oldest) => {
                let time = aggregators[oldest].finish(&mut states[oldest], end, end, faults);
                time.int().map_or(end, Time::from_micros)
            }
            None => start.unwrap_or(end),
        };
        let (bounds, values) = summary.split_at_mut(BOUNDS);
        (bounds[START], bounds[END]) = (start.into(), end.into());
        for ((aggregator, state), value) in aggregators.iter().zip(states).zip(values) {
            *value = aggregator.finish(state, start, end, faults);
        }
    }

    /// The aggregates that were last computed.
    pub(super) fn aggregates(&self) -> &[Cell] {
        &self.select.summary[BOUNDS..]
    }

    /// Sets the aggregates of an empty window to what `value` gives for each one's number.
    pub(super) fn invent(
        &mut self,
        start: Time,
        end: Time,
        value: impl Fn(&Select, usize) -> Cell,
    ) {
        for number in 0..self.select.aggregators.len() {
            self.select.summary[BOUNDS + number] = value(self.select, number);
        }
        (self.select.summary[START], self.select.summary[END]) = (start.into(), end.into());
    }

    /// Gives a result with the aggregates that were last computed, if it passes `HAVING`.
    /// `newest` is the event's row, or what was kept of it.
    #[inline(always)]
    pub(super) fn give(
        &mut self,
        time: Time,
        identity: Identity,
        key: &[Cell],
        newest: &[Cell],
    ) -> Result<(), Overload> {
        let rows = [newest, key, &self.select.summary];
        let env = self.step.env(time, &rows);
        if self.select.having.as_ref().is_some_and(|having| !having.holds(&env)) {
            return Ok(());
        }
        self.output.push(identity, &self.select.values, &env)
    }
}
