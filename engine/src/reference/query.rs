//! Queries: each group keeps its rows, and every result is computed from them afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_model::Time;
use fogcep_model::rules::{Body, Expr, Query};

use super::group::{Context, Group};
use super::join::Joins;
use super::row::Row;
use super::saved::Schema;
use super::{Environment, Event, Key, Machine};
use crate::Overload;
use crate::output::{Identity, Output};
use crate::snapshot::{Loader, Restored, Saver};

#[derive(Default)]
pub(super) struct Groups {
    joins: Joins,
    groups: BTreeMap<Key, Group>,
    /// The times at which each group's windows may close.
    closings: BTreeSet<(Time, Key)>,
}

impl Machine for Groups {
    fn feed(
        &mut self,
        events: &[Arc<Event>],
        env: Environment<'_>,
        output: &mut Output,
    ) -> Result<(), Overload> {
        let Body::Query(query) = &env.rule.body else { unreachable!("built for a query") };
        for instant in events.chunk_by(|a, b| a.time() == b.time()) {
            let time = instant[0].time();
            self.close_before(time, query, env, output)?;
            self.joins.begin_instant(instant, time, query);
            for own in instant.chunk_by(|a, b| a.stream == b.stream) {
                let left = own.iter().flat_map(|event| self.left_rows(event, query, env)).collect();
                for row in self.joins.rows(left, own, query, env) {
                    self.add(row, query, env, output)?;
                }
            }
        }
        self.close_before(env.step.until, query, env, output)
    }

    fn next_deadline(&self) -> Option<Time> {
        self.closings.first().map(|(time, _)| *time)
    }

    fn undecided_from(&self) -> Option<Time> {
        self.groups.values().filter_map(Group::undecided_from).min()
    }

    fn events_held(&self) -> usize {
        self.joins.events_held() + self.groups.values().map(Group::rows_held).sum::<usize>()
    }

    fn save(&self, _: &Schema<'_>, saver: &mut Saver<'_>) {
        self.joins.save(saver);
        for (key, group) in &self.groups {
            let closings =
                self.closings.iter().filter(|(_, own)| own == key).map(|(time, _)| *time);
            group.save(key, closings, saver);
        }
    }

    fn restore(&mut self, schema: &Schema<'_>, loader: &mut Loader<'_>) -> Restored {
        let Body::Query(query) = &schema.rule.body else { unreachable!("built for a query") };
        self.joins = Joins::restore(query, schema, loader)?;
        Group::restore_all(&mut self.groups, &mut self.closings, schema, loader)
    }
}

impl Groups {
    /// Turns an event into a row of `FROM`. A tick in a partitioned query gives one row for each
    /// group.
    fn left_rows(&mut self, event: &Event, query: &Query, env: Environment<'_>) -> Vec<Row> {
        let Some(row) = Row::of(event, &query.input, Identity::default()) else {
            return Vec::new();
        };
        let is_own = |key: &Expr| key.reads_only(|source| source == 0);
        if query.keys.is_empty() || !query.keys.iter().all(is_own) {
            return vec![row];
        }
        if !event.is_tick {
            // Ticks reach the event's group from now on, even if a join drops the event.
            self.groups.entry(row.key(&query.keys, env)).or_default();
            return vec![row];
        }
        self.groups.keys().map(|key| row.with_key(&query.keys, key)).collect()
    }

    fn add(
        &mut self,
        row: Row,
        query: &Query,
        env: Environment<'_>,
        output: &mut Output,
    ) -> Result<(), Overload> {
        let key = row.key(&query.keys, env);
        let group = self.groups.entry(key.clone()).or_default();
        let closings = group.add(row, Context { query, key: &key, env }, output)?;
        self.closings.extend(closings.into_iter().map(|time| (time, key.clone())));
        Ok(())
    }

    fn close_before(
        &mut self,
        until: Time,
        query: &Query,
        env: Environment<'_>,
        output: &mut Output,
    ) -> Result<(), Overload> {
        while self.closings.first().is_some_and(|(time, _)| *time < until)
            && let Some((time, key)) = self.closings.pop_first()
        {
            let group = self.groups.entry(key.clone()).or_default();
            let next = group.close(time, Context { query, key: &key, env }, output)?;
            self.closings.extend(next.map(|time| (time, key)));
        }
        Ok(())
    }
}
