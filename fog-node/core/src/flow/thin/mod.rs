//! Drops at an origin the events that no reader needs.

mod calm;
mod heartbeat;
mod matching;

use crate::codec::{FlowBatch, Terms};
use fogcep_engine::Having;
use fogcep_model::Time;
use fogcep_model::columns::{Batch, Events};
use fogcep_plan::{EdgeFilter, Gather, Grid, Local};

use self::calm::NoChange;
use self::heartbeat::Heartbeat;
pub(super) use self::matching::Matching;
use super::pipe::Step;
use super::select::Condition;
use crate::context::{Context, earliest};

/// Gives each reason to send an event its say.
pub(super) struct Gate {
    always: Option<Condition>,
    calms: Vec<NoChange>,
    havings: Vec<Having>,
    matchings: Vec<Matching>,
    heartbeats: Vec<Heartbeat>,
    /// What comes before this only fills its memory.
    from: Time,
    /// A slice before this lacks its first events, so no `HAVING` can judge it.
    whole_from: Time,
}

impl Gate {
    pub(super) fn new(
        gather: &Gather,
        edge_filter: &EdgeFilter,
        terms: &Terms,
        cx: &Context,
    ) -> Self {
        let (fields, from) = (gather.output().fields, terms.from);
        let slices = gather.slicing.as_ref().map(|slicing| Grid(slicing.length));
        let mut gate = Self {
            always: edge_filter.always.as_ref().map(|always| Condition::new(Some(always), &fields)),
            calms: Vec::new(),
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
                Local::Match(part) => gate.matchings.push(Matching::new(part, from, cx)),
                Local::NoChange(calm) => gate.calms.push(NoChange::new(calm, &fields, terms.since)),
                Local::Having(program) => {
                    let judge = |slicing| Having::new(program.rules.first()?, program, slicing);
                    match gather.slicing.as_ref().and_then(judge) {
                        Some(having) => gate.havings.push(having),
                        None => gate.whole_from = Time::MAX,
                    }
                }
            }
        }
        gate
    }

    /// For each row, whether it goes at once.
    fn urgent(&mut self, events: &Events) -> Vec<bool> {
        let mut passes = match &mut self.always {
            Some(always) => always.mask(events),
            None => vec![false; events.len()],
        };
        self.calms.iter_mut().for_each(|calm| calm.mark(events, &mut passes));
        for having in &mut self.havings {
            having.rows(events).into_iter().for_each(|row| passes[row as usize] = true);
        }
        passes[..events.count_before(self.whole_from)].fill(true);
        passes[..events.count_before(self.from)].fill(false);
        passes
    }
}

impl Step for Gate {
    fn apply(&mut self, batch: Batch) -> Batch {
        let mut sent = FlowBatch::from(Batch::empty(batch.until));
        for matching in &mut self.matchings {
            for events in matching.matched(&batch).streams {
                // Those that always go have gone, or go now.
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
        let calms = self.calms.iter().map(NoChange::memory_bytes);
        let matchings = self.matchings.iter().map(Step::memory_bytes);
        calms.chain(matchings).chain(self.heartbeats.iter().map(Heartbeat::memory_bytes)).sum()
    }
}
