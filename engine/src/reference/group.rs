//! One group of a query: its windows, and the results that they give.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::rules::{Aggregate, Expr, ExprKind, FillWith, Query, Rule, Window};
use fogcep_model::{Duration, Time, Type, Value};

use super::row::{Memory, Row};
use super::saved::{Schema, save_key, save_row};
use super::window::{self, Bounds};
use super::{Environment, Key, aggregate};
use crate::Overload;
use crate::output::{Identity, Output};
use crate::snapshot::{Kind, Loader, Malformed, Restored, Saver, ensure, put_values};

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) query: &'a Query,
    pub(super) key: &'a [Value],
    pub(super) env: Environment<'a>,
}

/// Each aggregate in the rule: the expression, its function and its argument.
fn aggregates(rule: &Rule) -> Vec<(&Expr, &Aggregate, Option<&Expr>)> {
    let mut all = Vec::new();
    for expr in rule.expressions() {
        expr.walk(&mut |part| {
            if let ExprKind::Aggregate { function, argument, .. } = &part.kind {
                all.push((part, function, argument.as_deref()));
            }
        });
    }
    all
}

#[derive(Default)]
pub(super) struct Group {
    memory: Memory,
    /// The rows that some window may still hold, each with what it gives to each aggregate.
    rows: Vec<(Row, Vec<Value>)>,
    /// For each aggregate that looks beyond its window, its accepted readings.
    readings: Vec<Vec<(Time, Value)>>,
    /// The last tumbling window that had events, for `FILL`.
    last_full: Option<Summary>,
    /// Empty windows that wait for the next full one, for `FILL LINEAR`.
    undecided: Vec<Summary>,
}

/// Everything that a result is made of.
#[derive(Clone)]
struct Summary {
    bounds: Bounds,
    newest: Row,
    aggregates: Vec<Value>,
}

impl Group {
    pub(super) fn rows_held(&self) -> usize {
        1 + self.rows.len() + self.undecided.len()
    }

    pub(super) fn undecided_from(&self) -> Option<Time> {
        self.undecided.first().map(|summary| summary.bounds.1)
    }

    pub(super) fn save(
        &self,
        key: &[Value],
        closings: impl Iterator<Item = Time>,
        saver: &mut Saver<'_>,
    ) {
        save_key(saver, Kind::ReferenceGroup, 0, key, |entry| {
            entry.set_times(closings);
            put_values(&self.memory, &mut entry.cells);
            self.rows.iter().for_each(|(row, arguments)| save_row(row, arguments, entry));
        });
        for (index, readings) in self.readings.iter().enumerate().filter(|(_, own)| !own.is_empty())
        {
            save_key(saver, Kind::Readings, index, key, |entry| {
                entry.set_times(readings.iter().map(|(time, _)| *time));
                put_values(readings.iter().map(|(_, value)| value), &mut entry.cells);
            });
        }
        for (index, summaries) in
            [self.last_full.as_slice(), &self.undecided].into_iter().enumerate()
        {
            save_key(saver, Kind::ReferenceFill, index, key, |entry| {
                for Summary { bounds, newest, aggregates } in summaries {
                    save_row(
                        newest,
                        [bounds.0.into(), bounds.1.into()].iter().chain(aggregates),
                        entry,
                    );
                }
            });
        }
    }

    pub(super) fn restore_all(
        groups: &mut BTreeMap<Key, Self>,
        closings: &mut BTreeSet<(Time, Key)>,
        schema: &Schema<'_>,
        loader: &mut Loader<'_>,
    ) -> Restored {
        let (aggregates, watermark) = (aggregates(schema.rule), loader.watermark);
        let arguments =
            Vec::from_iter(aggregates.iter().map(|own| own.2.map_or(&Type::Bool, |own| &own.ty)));
        schema.each(loader, Kind::ReferenceGroup, 0, |key, stored| {
            ensure(stored.entry.row_times().all(|time| time >= watermark))?;
            closings.extend(stored.entry.row_times().map(|time| (time, key.clone())));
            let rows = stored.entry.joined_rows.iter().map(|row| schema.row(row, &arguments));
            let group = Self {
                memory: schema.memory(&mut stored.cells)?,
                rows: rows.collect::<Restored<_>>()?,
                readings: vec![Vec::new(); arguments.len()],
                ..Self::default()
            };
            ensure(groups.insert(key, group).is_none())
        })?;
        for (index, &ty) in arguments.iter().enumerate() {
            schema.each(loader, Kind::Readings, index, |key, stored| {
                let times = stored.past_times()?;
                let values = stored.cells.values(vec![ty; times.len()])?;
                groups.get_mut(&key).ok_or(Malformed)?.readings[index]
                    .extend(times.into_iter().zip(values));
                Ok(())
            })?;
        }
        let types = Vec::from_iter(
            [&Type::Time; 2].into_iter().chain(aggregates.iter().map(|own| &own.0.ty)),
        );
        for index in 0..2 {
            schema.each(loader, Kind::ReferenceFill, index, |key, stored| {
                let group = groups.get_mut(&key).ok_or(Malformed)?;
                for saved in &stored.entry.joined_rows {
                    let (newest, extra) = schema.row(saved, &types)?;
                    let [Value::Time(start), Value::Time(end), ref rest @ ..] = extra[..] else {
                        return Err(Malformed);
                    };
                    let summary = Summary { bounds: (start, end), newest, aggregates: rest.into() };
                    if index == 0 {
                        group.last_full = Some(summary)
                    } else {
                        group.undecided.push(summary)
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Takes a row, gives any result that is due at it, and returns when its windows close.
    pub(super) fn add(
        &mut self,
        mut row: Row,
        context: Context<'_>,
        output: &mut Output,
    ) -> Result<Vec<Time>, Overload> {
        let Context { query, key, env } = context;
        row.pass_through(&mut self.memory, key, env);
        if query.filter.iter().any(|filter| !row.holds(filter, key, env)) {
            return Ok(Vec::new());
        }
        let (time, identity) = (row.time, row.identity);
        let arguments = self.arguments(&row, context);
        self.rows.push((row, arguments));

        let mut start = None;
        match &query.window {
            Some(window @ (Window::Tumbling(..) | Window::Hopping { .. })) => {
                return Ok(window::holding(window, time).iter().map(|(_, end)| *end).collect());
            }
            Some(Window::Session(gap)) => return Ok(vec![time + *gap]),
            Some(Window::Batch(count)) if self.rows.len() < *count as usize => {
                return Ok(Vec::new());
            }
            Some(Window::Last(count)) if self.rows.len() > *count as usize => {
                drop(self.rows.remove(0))
            }
            Some(Window::Sliding(reach)) => start = Some(time - *reach),
            Some(Window::Latest(by, reach)) => {
                let mut seen = BTreeSet::new();
                self.rows.reverse();
                self.rows.retain(|(row, _)| seen.insert(row.value(by, key, env)));
                self.rows.reverse();
                start = reach.map(|reach| time - reach);
            }
            _ => {}
        }
        self.rows.retain(|(row, _)| start.is_none_or(|start| row.time > start));
        let bounds = (start.unwrap_or(self.rows[0].0.time), time);
        self.summary(bounds, &self.rows, context).give(identity, context, output)?;
        let plain = query.window.is_none() && aggregates(context.env.rule).is_empty();
        if plain || matches!(query.window, Some(Window::Batch(_))) {
            self.rows.clear();
        }
        Ok(Vec::new())
    }

    /// What a row gives to each aggregate. For `increase` that is the rise.
    fn arguments(&mut self, row: &Row, context: Context<'_>) -> Vec<Value> {
        let aggregates = aggregates(context.env.rule);
        self.readings.resize(aggregates.len(), Vec::new());
        let mut values = Vec::new();
        for ((_, function, argument), readings) in aggregates.into_iter().zip(&mut self.readings) {
            let mut value =
                argument.map_or(true.into(), |a| row.value(a, context.key, context.env));
            match function {
                Aggregate::Increase => {
                    let before = readings.pop().map(|(_, accepted)| accepted).into();
                    let (rise, accepted) = aggregate::rise(&before, &value);
                    readings.push((row.time, accepted));
                    value = rise;
                }
                Aggregate::Duration | Aggregate::Integral if !value.is_null() => {
                    readings.push((row.time, value.clone()));
                }
                _ => {}
            }
            values.push(value);
        }
        values
    }

    fn summary(&self, bounds: Bounds, rows: &[(Row, Vec<Value>)], context: Context<'_>) -> Summary {
        // A reading at the very end of a window on a grid belongs to the next.
        let on_grid =
            matches!(context.query.window, Some(Window::Tumbling(..) | Window::Hopping { .. }));
        let aggregate =
            |(number, (expr, function, _)): (usize, (&Expr, &Aggregate, _))| match function {
                Aggregate::Duration | Aggregate::Integral => {
                    let readings = &self.readings[number];
                    let seen = readings.partition_point(|(time, _)| !on_grid || *time < bounds.1);
                    aggregate::over_time(&expr.ty, &readings[..seen], bounds.0, bounds.1)
                }
                _ => aggregate::of(
                    function,
                    &expr.ty,
                    rows.iter().map(|r| r.1[number].clone()).collect(),
                ),
            };
        Summary {
            bounds,
            newest: rows.last().map_or(Row::blank(bounds.1), |(row, _)| row.clone()),
            aggregates: aggregates(context.env.rule)
                .into_iter()
                .enumerate()
                .map(aggregate)
                .collect(),
        }
    }

    /// Closes the window that ends at that time, if any. Returns when `FILL` must look again.
    pub(super) fn close(
        &mut self,
        end: Time,
        context: Context<'_>,
        output: &mut Output,
    ) -> Result<Option<Time>, Overload> {
        let Some(window) = &context.query.window else { return Ok(None) };
        let start = match window {
            Window::Session(gap) => {
                if self.rows.last().is_some_and(|(last, _)| last.time + *gap == end) {
                    let rows = std::mem::take(&mut self.rows);
                    let session = self.summary((rows[0].0.time, end), &rows, context);
                    session.give(Identity::default(), context, output)?;
                }
                return Ok(None);
            }
            Window::Hopping { size, .. } => end - *size,
            _ => {
                window::holding(window, end - Duration::from_micros(1)).first().map_or(end, |w| w.0)
            }
        };
        self.rows.retain(|(row, _)| row.time >= start);
        let inside = &self.rows[..self.rows.partition_point(|(row, _)| row.time < end)];
        let summary = self.summary((start, end), inside, context);
        let goes_on = if inside.is_empty() {
            self.fill(summary, context, output)?
        } else {
            self.decide(Some(&summary), context, output)?;
            summary.give(Identity::default(), context, output)?;
            self.last_full = Some(summary);
            context.query.fill.is_some()
        };
        Ok(window::holding(window, end).first().map(|(_, end)| *end).filter(|_| goes_on))
    }

    /// Fills an empty window. Returns false if filling has ended.
    fn fill(
        &mut self,
        mut empty: Summary,
        context: Context<'_>,
        output: &mut Output,
    ) -> Result<bool, Overload> {
        let (Some(fill), Some(full)) = (context.query.fill, &self.last_full) else {
            return Ok(false);
        };
        let (start, end) = empty.bounds;
        if start - full.bounds.1 >= fill.limit || end >= context.env.step.clocks_until {
            return self.decide(None, context, output).map(|()| false);
        }
        let repeats = fill.with == FillWith::Previous;
        empty.refill(context, |number, _| repeats.then(|| full.aggregates[number].clone()).into());
        if repeats {
            empty.newest = full.newest.clone();
        }
        match fill.with {
            FillWith::Linear => self.undecided.push(empty),
            _ => empty.give(Identity::default(), context, output)?,
        }
        Ok(true)
    }

    /// Gives the waiting windows of `FILL LINEAR`, interpolated towards `next` or else with nulls.
    fn decide(
        &mut self,
        next: Option<&Summary>,
        context: Context<'_>,
        output: &mut Output,
    ) -> Result<(), Overload> {
        for mut empty in std::mem::take(&mut self.undecided) {
            if let (Some(from), Some(to)) = (&self.last_full, next) {
                let since = |summary: &Summary| (summary.bounds.1 - from.bounds.1).seconds();
                let share = since(&empty) / since(to);
                empty.refill(context, |number, expr| {
                    aggregate::between(
                        &from.aggregates[number],
                        &to.aggregates[number],
                        share,
                        &expr.ty,
                    )
                });
            }
            empty.give(Identity::default(), context, output)?;
        }
        Ok(())
    }
}

impl Summary {
    /// Replaces the aggregates that `FILL` decides, which are all but counts, `duration` and
    /// `integral`.
    fn refill(&mut self, context: Context<'_>, value: impl Fn(usize, &Expr) -> Value) {
        use Aggregate::{Count, CountDistinct, Duration, Integral};
        for (number, (expr, function, _)) in aggregates(context.env.rule).into_iter().enumerate() {
            if !matches!(function, Count | CountDistinct | Duration | Integral) {
                self.aggregates[number] = value(number, expr);
            }
        }
    }

    fn give(
        &self,
        identity: Identity,
        context: Context<'_>,
        output: &mut Output,
    ) -> Result<(), Overload> {
        let (Context { query, key, env }, (start, end)) = (context, self.bounds);
        let aggregates = aggregates(context.env.rule);
        let leaf = |leaf: &Expr| match leaf.kind {
            ExprKind::WindowStart => start.into(),
            ExprKind::WindowEnd => end.into(),
            _ => match aggregates.iter().position(|(expr, ..)| *expr == leaf) {
                Some(number) => self.aggregates[number].clone(),
                None => self.newest.leaf(leaf, key, env),
            },
        };
        let value = |expr| env.eval(expr, end, &leaf);
        if query.having.iter().any(|having| value(having) != Value::Bool(true)) {
            return Ok(());
        }
        output.push_values(end, identity, &Vec::from_iter(env.rule.values.iter().map(value)))
    }
}
