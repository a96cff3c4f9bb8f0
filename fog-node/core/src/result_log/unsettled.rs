//! The provisional results that are neither confirmed nor retracted yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_formats::Status;
use fogcep_model::columns::{Events, ResultId};
use fogcep_model::{Name, Time};
use fogcep_store::{Error, Journal};

use super::batch::{ResultBatch, StageId};

const NOTE: &str = "unsettled";
/// While a rule has this many unsettled results, its provisional copy stands still.
const MAX_UNSETTLED: usize = 100_000;

/// One rule's results by time and id, each as a row of the batch that brought it.
type Open = BTreeMap<(Time, ResultId), (Arc<ResultBatch>, usize)>;

/// The note holds the batches that opened and settled results. It is committed together with the
/// result log, and outlasts the ring.
#[derive(Default)]
pub(crate) struct Unsettled {
    rules: BTreeMap<(StageId, Name), Open>,
    len: usize,
    noted_results: usize,
}

impl Unsettled {
    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        let mut unsettled = Self::default();
        journal.read_note(NOTE)?.into_iter().for_each(|batch| unsettled.apply(batch));
        Ok(unsettled)
    }

    pub(super) fn record(&mut self, journal: &mut Journal, batch: ResultBatch) {
        if batch.verdict.status != Status::Provisional && !batch.verdict.settles {
            return;
        }
        journal.append_note(NOTE, &batch);
        self.apply(batch);
        if self.noted_results > 4 * self.len {
            journal.forget_note(NOTE);
            self.of_rules(|_, _| true).iter().for_each(|open| _ = journal.append_note(NOTE, open));
            self.noted_results = self.len;
        }
    }

    fn apply(&mut self, batch: ResultBatch) {
        let (rule, batch) = (rule_of(&batch), Arc::new(batch));
        let open = self.rules.entry(rule.clone()).or_default();
        self.len -= open.len();
        for row in 0..batch.ids.len() {
            match batch.verdict.status {
                Status::Provisional => open.insert(key(&batch, row), (batch.clone(), row)),
                Status::Final | Status::Retracted => open.remove(&key(&batch, row)),
            };
        }
        self.len += open.len();
        self.noted_results += batch.ids.len();
        if open.is_empty() {
            self.rules.remove(&rule);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_full(&self, stage: &StageId) -> bool {
        let own = self.rules.range((stage.clone(), Name::from(""))..);
        own.take_while(|((own, _), _)| own == stage).any(|(_, open)| open.len() >= MAX_UNSETTLED)
    }

    /// How many unsettled results a rule has, and the time of the earliest.
    pub(crate) fn of(&self, stage: &StageId, rule: &Name) -> (usize, Option<Time>) {
        let open = self.rules.get(&(stage.clone(), rule.clone()));
        open.map_or((0, None), |open| (open.len(), open.keys().next().map(|&(time, _)| time)))
    }

    pub(super) fn contains(&self, batch: &ResultBatch, row: usize) -> bool {
        self.rules.get(&rule_of(batch)).is_some_and(|open| open.contains_key(&key(batch, row)))
    }

    /// The provisional results that a batch settles, in the batch's columns.
    pub(super) fn settled_by(&self, batch: &ResultBatch) -> Events {
        let (open, mut settled) = (&self.rules[&rule_of(batch)], batch.events.empty_like());
        for (own, row) in (0..batch.ids.len()).map(|row| &open[&key(batch, row)]) {
            settled.extend(&own.events.select(*row..row + 1).conform(&batch.events.fields), 0..1);
        }
        settled
    }

    pub(super) fn before(&self, stage: &StageId, rule: &Name, until: Time) -> Vec<ResultBatch> {
        let open = self.rules.get(&(stage.clone(), rule.clone())).into_iter().flatten();
        regroup(open.take_while(|((time, _), _)| *time < until).map(|(_, result)| result))
    }

    pub(super) fn of_rules(&self, picks: impl Fn(&StageId, &Name) -> bool) -> Vec<ResultBatch> {
        let picked = self.rules.iter().filter(|((stage, rule), _)| picks(stage, rule));
        regroup(picked.flat_map(|(_, open)| open.values()))
    }
}

fn rule_of(batch: &ResultBatch) -> (StageId, Name) {
    (batch.stage.clone(), batch.events.stream.clone())
}

fn key(batch: &ResultBatch, row: usize) -> (Time, ResultId) {
    (batch.events.times[row], batch.ids[row])
}

fn regroup<'a>(results: impl Iterator<Item = &'a (Arc<ResultBatch>, usize)>) -> Vec<ResultBatch> {
    let results: Vec<_> = results.collect();
    let runs = results.chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0));
    runs.map(|run| run[0].0.select(run.iter().map(|result| result.1))).collect()
}
