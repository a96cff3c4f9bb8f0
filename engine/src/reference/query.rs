//! Queries: each group keeps its rows, and every result is computed from them afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_language::Time;
use fogcep_language::rules::{Body, Expr, Query};
use serde::{Deserialize, Serialize};

use super::group::{Context, Group};
use super::join::Joins;
use super::row::Row;
use super::{Event, Key, Machine, World};
use crate::Overload;
use crate::output::Output;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Groups {
    joins: Joins,
    groups: BTreeMap<Key, Group>,
    /// When a window of which group may close.
    closings: BTreeSet<(Time, Key)>,
}

impl Machine for Groups {
    fn feed(
        &mut self,
        events: &[Arc<Event>],
        world: World<'_>,
        output: &mut Output,
    ) -> Result<(), Overload> {
        let Body::Query(query) = &world.rule.body else { unreachable!("built for a query") };
        for instant in events.chunk_by(|a, b| a.time() == b.time()) {
            let time = instant[0].time();
            self.close_before(time, query, world, output)?;
            self.joins.begin_instant(instant, time, query);
            for event in instant {
                for row in self.joins.rows(event, query, world) {
                    for row in self.addressed(row, event, query) {
                        self.add(row, query, world, output)?;
                    }
                }
            }
        }
        self.close_before(world.step.until, query, world, output)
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
}

impl Groups {
    /// The row itself; or, for a tick in a partitioned query, a copy for each group.
    fn addressed(&self, row: Row, event: &Event, query: &Query) -> Vec<Row> {
        let is_own = |key: &Expr| key.reads_only(|source| source == 0);
        if !event.is_tick || query.keys.is_empty() || !query.keys.iter().all(is_own) {
            return vec![row];
        }
        self.groups.keys().map(|key| row.with_key(&query.keys, key)).collect()
    }

    fn add(
        &mut self,
        row: Row,
        query: &Query,
        world: World<'_>,
        output: &mut Output,
    ) -> Result<(), Overload> {
        let key = row.key(&query.keys, world);
        let group = self.groups.entry(key.clone()).or_default();
        let closings = group.add(row, Context { query, key: &key, world }, output)?;
        self.closings.extend(closings.into_iter().map(|time| (time, key.clone())));
        Ok(())
    }

    fn close_before(
        &mut self,
        until: Time,
        query: &Query,
        world: World<'_>,
        output: &mut Output,
    ) -> Result<(), Overload> {
        while self.closings.first().is_some_and(|(time, _)| *time < until)
            && let Some((time, key)) = self.closings.pop_first()
        {
            let group = self.groups.entry(key.clone()).or_default();
            let next = group.close(time, Context { query, key: &key, world }, output)?;
            self.closings.extend(next.map(|time| (time, key)));
        }
        Ok(())
    }
}
