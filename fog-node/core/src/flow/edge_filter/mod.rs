//! The edge filter, which drops events at their origin when no reader needs them.

mod heartbeat;
mod no_change;

use fogcep_engine::Having;
use fogcep_model::Time;
use fogcep_model::columns::{Batch, Events};
use fogcep_plan::{EdgeFilter, Gather, Grid, Local};

use self::heartbeat::Heartbeat;
use self::no_change::NoChange;
use super::matching::Matching;
use super::pipe::Step;
use super::select::Condition;
use crate::clock::earliest;
use crate::codec::{FlowBatch, Terms};
use crate::settings::Settings;

/// Sends an event if any part of the filter asks for it.
pub(super) struct EdgeFilterRunner {
    always: Option<Condition>,
    no_changes: Vec<NoChange>,
    havings: Vec<Having>,
    matchings: Vec<Matching>,
    heartbeats: Vec<Heartbeat>,
    /// Events before this time only build up the filter's state.
    from: Time,
    /// A slice that begins before this time lacks its first events, so `HAVING` cannot judge it.
    whole_from: Time,
}

impl EdgeFilterRunner {
    pub(super) fn new(
        gather: &Gather,
        edge_filter: &EdgeFilter,
        terms: &Terms,
        settings: &Settings,
    ) -> Self {
        let (fields, from) = (gather.output().fields, terms.from);
        let slices = gather.slicing.as_ref().map(|slicing| Grid(slicing.length));
        let mut runner = Self {
            always: edge_filter.always.as_ref().map(|always| Condition::new(Some(always), &fields)),
            no_changes: Vec::new(),
            havings: Vec::new(),
            matchings: Vec::new(),
            heartbeats: edge_filter
                .heartbeats
                .iter()
                .map(|heartbeat| Heartbeat::new(heartbeat, &fields, terms.since))
                .collect(),
            from,
            whole_from: slices
                .filter(|own| own.floor(from) < from)
                .map_or(from, |own| own.end(from)),
        };
        for local in &edge_filter.locals {
            match local {
                Local::Match(part) => runner.matchings.push(Matching::new(part, from, settings)),
                Local::NoChange(no_change) => {
                    runner.no_changes.push(NoChange::new(no_change, &fields, terms.since))
                }
                Local::Having(program) => {
                    let judge = |slicing| Having::new(program.rules.first()?, program, slicing);
                    match gather.slicing.as_ref().and_then(judge) {
                        Some(having) => runner.havings.push(having),
                        None => runner.whole_from = Time::MAX,
                    }
                }
            }
        }
        runner
    }

    /// For each row, whether it must be sent at once.
    fn urgent(&mut self, events: &Events) -> Vec<bool> {
        let mut passes = match &mut self.always {
            Some(always) => always.mask(events),
            None => vec![false; events.len()],
        };
        self.no_changes.iter_mut().for_each(|no_change| no_change.mark(events, &mut passes));
        for having in &mut self.havings {
            having.rows(events).into_iter().for_each(|row| passes[row as usize] = true);
        }
        passes[..events.count_before(self.whole_from)].fill(true);
        passes[..events.count_before(self.from)].fill(false);
        passes
    }
}

impl Step for EdgeFilterRunner {
    fn apply(&mut self, batch: Batch) -> Batch {
        let mut sent = FlowBatch::from(Batch::empty(batch.until));
        for matching in &mut self.matchings {
            for events in matching.matched(&batch).streams {
                // Events that satisfy `always` are sent anyway, now or with an earlier batch.
                let gone = self.always.as_mut().map(|always| always.mask(&events));
                let is_new = |&row: &usize| {
                    events.times[row] < self.from || gone.as_ref().is_none_or(|gone| !gone[row])
                };
                sent.batch.add(events.select((0..events.len()).filter(is_new)));
            }
        }
        for events in &batch.streams {
            let mut passes = self.urgent(events);
            self.heartbeats
                .iter_mut()
                .for_each(|own| own.mark(events, &mut passes, &mut sent.batch));
            sent.batch.add(events.select((0..events.len()).filter(|&row| passes[row])));
        }
        self.heartbeats
            .iter_mut()
            .for_each(|heartbeat| heartbeat.advance(batch.until, &mut sent.batch));
        sent.drop_repeats();
        sent.batch
    }

    fn deadline(&self) -> Option<Time> {
        earliest(self.heartbeats.iter().map(Heartbeat::deadline))
    }

    fn memory_bytes(&self) -> usize {
        let no_changes = self.no_changes.iter().map(NoChange::memory_bytes);
        let matchings = self.matchings.iter().map(Step::memory_bytes);
        no_changes.chain(matchings).chain(self.heartbeats.iter().map(Heartbeat::memory_bytes)).sum()
    }
}
