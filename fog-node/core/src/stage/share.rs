//! The share of a rule's keys that one stage decides.
//!
//! The cloud decides the keys without a home, and reads all events of a gateway that has any. A home that
//! looks up rows decides the keys whose rows it has. Either engine thus has a state for other keys too,
//! which may be wrong and never counts.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_engine::checkpoints;
use fogcep_model::columns::{Batch, Results};
use fogcep_model::key::KeyHash;
use fogcep_model::{Duration, Name, Time, Value};
use fogcep_plan::{CLOUD, Gap};
use fogcep_store::Error;

use super::correction::{Evaluator, LateKeys, presumed_state};
use super::setup::unreadable_checkpoint;

/// The news that a key has moved can trail its late events by this much.
const IGNORED_KEPT: Duration = Duration::from_seconds(600);

/// None of it is stored with the stage. It is set from [`Homes`](crate::Homes), or from a home's orders.
pub(super) struct Share {
    /// The keys that the stage decides, unless it decides all.
    pub(super) keys: Option<BTreeSet<KeyHash>>,
    /// Whether this is the cloud's stage, and other nodes decide the rest.
    pub(super) has_homes: bool,
    /// The homes of a rule without state have evaluated their events before this time.
    pub(super) homes_ended: Time,
    /// All results of the homes lie before this time.
    pub(super) given_until: Time,
    /// The steady time since which each home is away.
    pub(super) away: BTreeMap<Name, Time>,
    /// What the homes lack that have been away beyond `GIVE UP AFTER`. It marks no other result.
    pub(super) overdue: Vec<Gap>,
    /// The alarms that are open at the homes, if an edit is about to inherit them.
    pub(super) open_alarms: Vec<(Vec<Value>, Time)>,
    /// The first change that was left to each key's home: lately, and in the span before that.
    ignored: [BTreeMap<KeyHash, Time>; 2],
    /// The steady time at which the later span began.
    ignoring_since: Time,
}

impl Default for Share {
    fn default() -> Self {
        let (keys, away, overdue, open_alarms, ignored) = Default::default();
        Self {
            keys,
            has_homes: false,
            homes_ended: Time::MIN,
            given_until: Time::MIN,
            away,
            overdue,
            open_alarms,
            ignored,
            ignoring_since: Time::MIN,
        }
    }
}

impl Share {
    fn contains(&self, key: &KeyHash) -> bool {
        self.keys.as_ref().is_none_or(|keys| keys.contains(key))
    }

    /// Removes the events that homes have evaluated.
    pub(super) fn drop_evaluated(&self, batch: &mut Batch) {
        for events in batch.streams.iter_mut().filter(|own| own.count_before(self.homes_ended) > 0)
        {
            let is_own = |&row: &usize| {
                events.times[row] >= self.homes_ended || events.origins[row].name() == CLOUD
            };
            *events = events.select((0..events.len()).filter(is_own));
        }
    }

    /// Removes the results of the other keys.
    pub(super) fn mask(&self, results: Results, rules: &Evaluator) -> Results {
        match self.keys {
            Some(_) => {
                results.filtered(|&row| self.contains(&rules.key_of_result(&results.events, row)))
            }
            None => results,
        }
    }

    /// Also removes what the former home of a key has given already.
    pub(super) fn mask_provisional(
        &self,
        results: Results,
        late: &LateKeys,
        rules: &Evaluator,
    ) -> Results {
        let results = self.mask(results, rules);
        if late.moves.is_empty() {
            return results;
        }
        results.filtered(|&row| {
            let moved = late.moves.get(&rules.key_of_result(&results.events, row));
            moved.is_none_or(|moved| moved.given_until <= results.events.times[row])
        })
    }

    /// Removes the changes to the other keys.
    pub(super) fn keep_own_changes(&mut self, changes: &mut Batch, rules: &Evaluator, now: Time) {
        let Some(keys) = &self.keys else { return };
        if now >= self.ignoring_since + IGNORED_KEPT {
            (self.ignored, self.ignoring_since) =
                ([BTreeMap::new(), std::mem::take(&mut self.ignored[0])], now);
        }
        for changes in &mut changes.streams {
            let mut own = Vec::new();
            for (row, &time) in changes.times.iter().enumerate() {
                match rules.key_of_event(changes, row) {
                    key if keys.contains(&key) => own.push(row),
                    key => {
                        _ = self.ignored[0]
                            .entry(key)
                            .and_modify(|own| *own = time.min(*own))
                            .or_insert(time)
                    }
                }
            }
            *changes = changes.select(own.into_iter());
        }
        changes.streams.retain(|changes| !changes.is_empty());
    }

    /// The time of the first recent change that was left to that key's home.
    pub(super) fn first_ignored(&self, key: &KeyHash) -> Option<Time> {
        self.ignored.iter().filter_map(|span| span.get(key)).min().copied()
    }

    /// Replaces the states that do not count by what the results of their keys tell.
    pub(super) fn presume(
        &self,
        state: &[u8],
        (late, position): (&LateKeys, Time),
        rules: &Evaluator,
    ) -> Result<Vec<u8>, Error> {
        let lacks_state = |key: &KeyHash| late.moves.get(key).is_some_and(|own| own.home.is_some());
        let engine = rules.setup.restore(&rules.program, state, position)?;
        let own = engine.checkpoint_keys(|key| self.contains(&key) && !lacks_state(&key));
        let arrived = late.moves.values().filter(|moved| moved.home.is_some());
        let arrived = arrived.map(|moved| (&moved.key[..], moved.open_since));
        let at_homes = self.open_alarms.iter().map(|(key, since)| (&key[..], Some(*since)));
        let mut presumed = Vec::new();
        for key in arrived.chain(at_homes) {
            presumed.extend(presumed_state(key, position, rules)?);
        }
        checkpoints::unite(&own, &presumed).map_err(unreadable_checkpoint)
    }
}
