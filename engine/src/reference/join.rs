//! The three joins, as nested loops.

use std::sync::Arc;

use fogcep_model::rules::{Comparison, Expr, ExprKind, Function, Join, JoinKind, Query};
use fogcep_model::{Time, Value};

use super::row::Row;
use super::saved::{Schema, save_events, save_row};
use super::{Environment, Event};
use crate::output::Identity;
use crate::snapshot::{Kind, Loader, Restored, Saver, ensure};

/// For each of a query's joins, what has come from either side.
#[derive(Default)]
pub(super) struct Joins(Vec<Sides>);

#[derive(Default)]
struct Sides {
    left: Vec<Row>,
    right: Vec<Arc<Event>>,
}

impl Joins {
    pub(super) fn events_held(&self) -> usize {
        self.0.iter().map(|sides| sides.left.len() + sides.right.len()).sum()
    }

    pub(super) fn save(&self, saver: &mut Saver<'_>) {
        for (index, Sides { left, right }) in self.0.iter().enumerate() {
            saver.add(None, Kind::JoinLeft, index, |entry| {
                left.iter().for_each(|row| save_row(row, [], entry))
            });
            saver.add(None, Kind::JoinRight, index, |entry| save_events(right.iter(), entry));
        }
    }

    pub(super) fn restore(
        query: &Query,
        schema: &Schema<'_>,
        loader: &mut Loader<'_>,
    ) -> Restored<Self> {
        let sides = query.joins.iter().enumerate().map(|(index, join)| {
            let mut sides = Sides::default();
            loader.each(Kind::JoinLeft, index, &[], |stored| {
                for saved in &stored.entry.joined_rows {
                    ensure(saved.sources.len() == index + 1)?;
                    sides.left.push(schema.row(saved, &[])?.0);
                }
                Ok(())
            })?;
            loader.each(Kind::JoinRight, index, &[], |stored| {
                schema.events(&join.right, stored).map(|events| sides.right.extend(events))
            })?;
            Ok(sides)
        });
        sides.collect::<Restored<_>>().map(Self)
    }

    /// Forgets what is out of reach, and shows `JOIN LATEST` the whole instant: a right event of
    /// the same time is not later.
    pub(super) fn begin_instant(&mut self, events: &[Arc<Event>], time: Time, query: &Query) {
        self.0.resize_with(query.joins.len(), Sides::default);
        for (sides, join) in self.0.iter_mut().zip(&query.joins) {
            if let JoinKind::Within(reach) | JoinKind::Latest(Some(reach)) = join.kind {
                sides.left.retain(|row| time - row.time <= reach);
                sides.right.retain(|event| time - event.time() <= reach);
            }
            if let JoinKind::Latest(_) = join.kind {
                sides.right.extend(events.iter().filter(|e| e.stream == join.right).cloned());
            }
        }
    }

    /// The joined rows that one stream's events of an instant complete: on the left, then the right.
    pub(super) fn rows(
        &mut self,
        left: Vec<Row>,
        events: &[Arc<Event>],
        query: &Query,
        env: Environment<'_>,
    ) -> Vec<Row> {
        let mut rows = left;
        for (sides, join) in self.0.iter_mut().zip(&query.joins) {
            let mut joined: Vec<_> =
                rows.iter().flat_map(|row| sides.partners(row, join, env)).collect();
            if let JoinKind::Within(_) = join.kind {
                sides.left.extend(rows);
                for event in events.iter().filter(|event| event.stream == join.right) {
                    let pairs = sides.left.iter().map(|row| paired(row, event));
                    joined.extend(pairs.filter(|pair| pair.holds(&join.condition, &[], env)));
                    sides.right.push(event.clone());
                }
            }
            rows = joined;
        }
        rows
    }
}

impl Sides {
    fn partners(&self, row: &Row, join: &Join, env: Environment<'_>) -> Vec<Row> {
        let pairs = self.right.iter().map(|event| paired(row, event));
        let mut pairs: Vec<Row> = match join.kind {
            JoinKind::Within(_) => pairs.collect(),
            JoinKind::Latest(_) => {
                let mut keys = join.condition.conjuncts();
                keys.retain(|conjunct| equates_sides(conjunct, row.sources.len()));
                let has_equal_keys = |pair: &Row| keys.iter().all(|key| pair.holds(key, &[], env));
                pairs.rev().find(has_equal_keys).into_iter().collect()
            }
            JoinKind::Table => {
                let with_row = |(key, values): (Vec<Value>, Vec<Value>)| {
                    let identity = key.iter().fold(row.identity, Identity::value);
                    Row { identity, ..extended(row, Some((row.time, values))) }
                };
                env.table_rows(&join.right, row.time).into_iter().map(with_row).collect()
            }
        };
        pairs.retain(|pair| pair.holds(&join.condition, &[], env));
        if join.outer && pairs.is_empty() {
            pairs.push(extended(row, None));
        }
        pairs
    }
}

fn extended(row: &Row, partner: Option<(Time, Vec<Value>)>) -> Row {
    let mut row = row.clone();
    row.sources.push(partner);
    row
}

fn paired(row: &Row, partner: &Event) -> Row {
    Row {
        time: row.time.max(partner.time()),
        identity: row.identity.event(row.sources.len(), partner.id),
        ..extended(row, Some((partner.time(), partner.values.clone())))
    }
}

/// Whether a conjunct of `ON` is a key: an equality of the left side with the `right` source.
fn equates_sides(conjunct: &Expr, right: usize) -> bool {
    let ExprKind::Call(Function::Compare(Comparison::Equal), sides) = &conjunct.kind else {
        return false;
    };
    let is_right = |side: &Expr| side.reads_only(|s| s == right) && !side.reads_only(|_| false);
    let is_left = |side: &Expr| side.reads_only(|source| source < right);
    is_left(&sides[0]) && is_right(&sides[1]) || is_right(&sides[0]) && is_left(&sides[1])
}
