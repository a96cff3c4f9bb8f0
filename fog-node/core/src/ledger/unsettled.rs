//! The provisional results that are neither confirmed nor retracted yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_formats::Status;
use fogcep_model::columns::ResultId;
use fogcep_model::{Name, Time};
use fogcep_store::{Error, Journal};

use super::{ResultBatch, StageId};

const NOTE: &str = "unsettled";
/// While a node has this many, its provisional copies stand still.
const MAX_UNSETTLED: usize = 100_000;

/// Each result by time and id, as a row of the emission that brought it.
type Open = BTreeMap<(Time, ResultId), (Arc<ResultBatch>, usize)>;

/// Its note is the emissions that opened and settled them, committed with the ledger's own.
#[derive(Default)]
pub(crate) struct Unsettled {
    rules: BTreeMap<(StageId, Name), Open>,
    len: usize,
    noted_results: usize,
}

impl Unsettled {
    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        let mut unsettled = Self::default();
        journal.note(NOTE)?.into_iter().for_each(|emission| unsettled.apply(emission));
        Ok(unsettled)
    }

    pub(super) fn record(&mut self, journal: &mut Journal, emission: ResultBatch) {
        if emission.verdict.status == Status::Final && !emission.verdict.settles {
            return;
        }
        journal.extend_note(NOTE, &emission);
        self.apply(emission);
        if self.noted_results > 4 * self.len {
            journal.forget_note(NOTE);
            self.of_rules(|_, _| true).iter().for_each(|open| _ = journal.extend_note(NOTE, open));
            self.noted_results = self.len;
        }
    }

    fn apply(&mut self, emission: ResultBatch) {
        let (rule, emission) = (rule_of(&emission), Arc::new(emission));
        let open = self.rules.entry(rule.clone()).or_default();
        self.len -= open.len();
        for row in 0..emission.ids.len() {
            match emission.verdict.status {
                Status::Provisional => open.insert(key(&emission, row), (emission.clone(), row)),
                Status::Final | Status::Retracted => open.remove(&key(&emission, row)),
            };
        }
        self.len += open.len();
        self.noted_results += emission.ids.len();
        if open.is_empty() {
            self.rules.remove(&rule);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len >= MAX_UNSETTLED
    }

    /// How many a rule has, and the time of its earliest.
    pub(crate) fn of(&self, stage: &StageId, rule: &Name) -> (usize, Option<Time>) {
        let open = self.rules.get(&(stage.clone(), rule.clone()));
        open.map_or((0, None), |open| (open.len(), open.keys().next().map(|&(time, _)| time)))
    }

    pub(super) fn contains(&self, emission: &ResultBatch, row: usize) -> bool {
        self.rules
            .get(&rule_of(emission))
            .is_some_and(|open| open.contains_key(&key(emission, row)))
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

fn rule_of(emission: &ResultBatch) -> (StageId, Name) {
    (emission.stage.clone(), emission.events.stream.clone())
}

fn key(emission: &ResultBatch, row: usize) -> (Time, ResultId) {
    (emission.events.times[row], emission.ids[row])
}

fn regroup<'a>(results: impl Iterator<Item = &'a (Arc<ResultBatch>, usize)>) -> Vec<ResultBatch> {
    let results: Vec<_> = results.collect();
    let runs = results.chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0));
    runs.map(|run| run[0].0.select(run.iter().map(|result| result.1))).collect()
}
