//! The results of new keys, which wait until no other gateway can have had those keys first.

use std::collections::BTreeMap;

use fogcep_model::key::KeyHash;
use fogcep_model::{Duration, Name, Time};
use fogcep_proto::{message, node as pb};
use fogcep_store::{Error, Journal};

use crate::clock::earliest;
use crate::result_log::ResultBatch;

/// Results wait this long for a gateway that is slow or whose link flaps, even under a shorter `PATIENCE`.
const SHORTEST_WAIT: Duration = Duration::from_seconds(30);
const MAX_RESULTS: usize = 10_000;

/// Results that one home has given.
pub(super) struct Given {
    pub(super) home: Name,
    pub(super) batch: ResultBatch,
}

message! { Given as pb::HeldResults { home, batch } }

#[derive(Default)]
pub(super) struct Held {
    note: String,
    /// In the order in which they came.
    results: Vec<Given>,
    /// Whether the note must be written afresh.
    is_changed: bool,
    saved: usize,
    /// The time of the first result of each key.
    keys: BTreeMap<KeyHash, Time>,
    count: usize,
    /// The first of them can go once the gateways have told of their keys up to this time.
    pub(super) due: Option<Time>,
    /// The steady time since which results have waited without a break.
    pub(super) since: Option<Time>,
}

impl Held {
    pub(super) fn open(rule: &str, journal: &mut Journal) -> Result<Self, Error> {
        let note = format!("homes/held/{rule}");
        let results: Vec<Given> = journal.read_note(&note)?;
        // Judging them again restores the rest.
        let due = (!results.is_empty()).then_some(Time::MIN);
        Ok(Self { note, saved: results.len(), results, due, ..Self::default() })
    }

    /// The steady time at which all results go, even if a gateway that is there never tells.
    pub(super) fn overdue(&self, patience: Duration) -> Option<Time> {
        self.since.map(|since| since + patience.max(SHORTEST_WAIT))
    }

    /// Whether so many results wait that all must go at once.
    pub(super) fn is_full(&self) -> bool {
        self.count > MAX_RESULTS
    }

    /// The time of the first result of that key that waits. Its later ones must not overtake that.
    pub(super) fn first(&self, key: &KeyHash) -> Option<Time> {
        self.keys.get(key).copied()
    }

    /// Notes that a result of that key will be among those that are pushed next.
    pub(super) fn add_key(&mut self, key: KeyHash, time: Time) {
        let first = self.keys.entry(key).or_insert(time);
        *first = time.min(*first);
        self.due = earliest([self.due, Some(first.next())]);
    }

    pub(super) fn push(&mut self, given: Given) {
        self.count += given.batch.ids.len();
        self.results.push(given);
    }

    /// Takes all results, to be judged again.
    pub(super) fn take(&mut self) -> Vec<Given> {
        self.is_changed |= !self.results.is_empty();
        (self.keys, self.count, self.due) = Default::default();
        std::mem::take(&mut self.results)
    }

    pub(super) fn save(&mut self, journal: &mut Journal) {
        if std::mem::take(&mut self.is_changed) && std::mem::take(&mut self.saved) > 0 {
            journal.forget_note(&self.note);
        }
        self.results[self.saved..]
            .iter()
            .for_each(|given| _ = journal.append_note(&self.note, given));
        self.saved = self.results.len();
    }

    pub(super) fn remove(self, journal: &mut Journal) {
        journal.forget_note(&self.note);
    }
}
