//! The keys of a stage that late events have reached. This is part of the stage's durable state.

use std::collections::BTreeMap;

use fogcep_engine::{Engine, checkpoints};
use fogcep_model::columns::{Batch, Results};
use fogcep_model::{Duration, Malformed, Name, Time};
use fogcep_proto::{Wire, convert, node as pb};
use fogcep_store::Error;

use super::detached::{DetachedKey, Yield};
use super::evaluator::{Evaluator, KeyId};
use super::moves::Move;
use crate::clock::earliest;
use crate::stage::setup::unreadable_checkpoint;

/// An idle key keeps its own clock this long, so that a slow device's next event needs no replay.
const CLOCK_KEPT: Duration = Duration::from_seconds(3600);

/// A key is *stale* from when a change lies behind it until it has been replayed. It is then
/// *detached*, and the stage ignores what its own engine gives for that key. Later a checkpoint puts
/// the key's state back into that engine, which costs as much as all its keys do.
#[derive(Default)]
pub(in crate::stage) struct LateKeys {
    pub(super) detached: BTreeMap<KeyId, DetachedKey>,
    pub(super) stale: BTreeMap<KeyId, Stale>,
    /// The stale keys whose state here is wrong or lacking, because other nodes have seen them.
    pub(in crate::stage) moves: BTreeMap<KeyId, Move>,
    /// How far each stream of the node's inbox has been read.
    pub(in crate::stage) read: BTreeMap<Name, Time>,
}

/// The times of the first and the last change that a key's results do not reflect.
#[derive(Clone, Copy)]
pub(super) struct Stale {
    pub(super) first: Time,
    pub(super) last: Time,
}

impl Stale {
    pub(super) fn of(changes: &Batch) -> Option<Self> {
        Some(Self { first: changes.first_time()?, last: changes.last_time()? })
    }

    pub(super) fn and(self, other: Option<Self>) -> Self {
        let other = other.unwrap_or(self);
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

/// What a replay leaves behind.
#[derive(Default)]
pub(in crate::stage) struct Replayed {
    pub(super) keys: Vec<KeyId>,
    pub(super) detached: Vec<DetachedKey>,
    pub(super) stale: BTreeMap<KeyId, Stale>,
}

fn stale_to_wire(all: &BTreeMap<KeyId, Stale>) -> Vec<pb::StaleKey> {
    let wire = |(key, Stale { first, last }): (&KeyId, &Stale)| pb::StaleKey {
        key: key.to_wire(),
        first: first.to_wire(),
        last: last.to_wire(),
    };
    all.iter().map(wire).collect()
}

fn stale_from_wire(all: Vec<pb::StaleKey>) -> Result<BTreeMap<KeyId, Stale>, Malformed> {
    let entry = |pb::StaleKey { key, first, last }| {
        let [first, last] = [first, last].map(Time::from_micros);
        Ok((Wire::from_wire(key)?, Stale { first, last }))
    };
    all.into_iter().map(entry).collect()
}

convert!(LateKeys as pb::LateState:
    |Self { detached, stale, moves, read }| pb::LateState {
        moves: moves.values().map(Wire::to_wire).collect(),
        detached: detached.values().map(Wire::to_wire).collect(),
        stale: stale_to_wire(stale),
        read: read.to_wire(),
    },
    |pb::LateState { detached, stale, moves, read }| {
        let moves: Vec<Move> = Wire::from_wire(moves)?;
        let detached: Vec<DetachedKey> = Wire::from_wire(detached)?;
        Self {
            detached: detached.into_iter().map(|own| (own.key.clone(), own)).collect(),
            stale: stale_from_wire(stale)?,
            moves: moves.into_iter().map(|own| (KeyId::of(&own.key), own)).collect(),
            read: Wire::from_wire(read)?,
        }
    },
);

convert!(Replayed as pb::LoggedReplay:
    |Self { keys, detached, stale }| pb::LoggedReplay {
        keys: keys.to_wire(),
        detached: detached.to_wire(),
        stale: stale_to_wire(stale),
    },
    |pb::LoggedReplay { keys, detached, stale }| Self {
        keys: Wire::from_wire(keys)?,
        detached: Wire::from_wire(detached)?,
        stale: stale_from_wire(stale)?,
    },
);

impl LateKeys {
    pub(in crate::stage) fn has_detached(&self) -> bool {
        !self.detached.is_empty()
    }

    /// How many keys are detached.
    pub(in crate::stage) fn len(&self) -> usize {
        self.detached.len()
    }

    /// Hands each change to its key if it lies ahead of that key, and else marks the key as stale.
    pub(in crate::stage) fn take_changes(
        &mut self,
        changes: &Batch,
        position: Time,
        rules: &Evaluator,
    ) {
        for (key, mut changes) in rules.split(changes, |_| true) {
            let behind = match self.detached.get_mut(&key) {
                Some(own) => {
                    let behind = changes.take_before(own.position);
                    own.take_changes(changes, position, rules);
                    behind
                }
                None => changes,
            };
            if let Some(stale) = Stale::of(&behind) {
                let stale = stale.and(self.stale.get(&key).copied());
                self.stale.insert(key, stale);
            }
        }
    }

    pub(in crate::stage) fn take_events(&mut self, watched: &Batch, rules: &Evaluator) {
        for (key, events) in rules.split(watched, |key| self.detached.contains_key(key)) {
            self.detached.entry(key).and_modify(|own| own.take_events(events));
        }
    }

    pub(in crate::stage) fn take_replayed(&mut self, Replayed { keys, detached, stale }: Replayed) {
        for key in &keys {
            self.stale.remove(key);
            self.moves.remove(key);
        }
        self.stale.extend(stale);
        self.detached.extend(detached.into_iter().map(|own| (own.key.clone(), own)));
    }

    /// Marks those keys as stale. They give nothing until they have been replayed.
    pub(in crate::stage) fn take_moves(&mut self, moves: Vec<Move>, rules: &Evaluator) {
        for new in moves {
            let key = KeyId::of(&new.key);
            // The snapshots beyond a detached key's position have yet to get its state.
            let owed = |own: DetachedKey| {
                if rules.warm_up.is_some() { own.due() } else { Some(own.position) }
            };
            let owed = self.detached.remove(&key).and_then(owed).unwrap_or(Time::MAX);
            let stale = Stale { first: new.from.min(owed), last: Time::MAX };
            self.stale.insert(key.clone(), stale.and(self.stale.get(&key).copied()));
            let earlier = self.moves.remove(&key);
            self.moves.insert(key, new.after(earlier));
        }
    }

    /// The time from which some moved key has yet to give its results.
    pub(in crate::stage) fn undecided_from(&self) -> Time {
        self.moves.keys().map(|key| self.stale[key].first).min().unwrap_or(Time::MAX)
    }

    /// The time from which some stale or detached key has yet to give its results.
    pub(in crate::stage) fn owed_from(&self) -> Time {
        let due = self.detached.values().filter_map(DetachedKey::due);
        self.stale.values().map(|own| own.first).chain(due).min().unwrap_or(Time::MAX)
    }

    pub(in crate::stage) fn is_untouched(&self) -> bool {
        self.read.is_empty() && self.stale.is_empty() && self.detached.is_empty()
    }

    /// Lets each detached key catch up with its clock.
    pub(in crate::stage) fn advance(
        &mut self,
        position: Time,
        (rules, stops): (&Evaluator, &[Time]),
        out: &mut Yield,
    ) -> Result<(), Error> {
        for (key, own) in &mut self.detached {
            // The replay of a stale key will save better states.
            let stops = if self.stale.contains_key(key) { &[] } else { stops };
            own.advance(own.clock(position, rules), (rules, stops), out)?;
        }
        Ok(())
    }

    /// Removes the results of detached and moved keys from those of the stage's engine.
    pub(in crate::stage) fn mask(&self, results: Results, rules: &Evaluator) -> Results {
        if self.detached.is_empty() && self.moves.is_empty() {
            return results;
        }
        results.filtered(|&row| {
            let key = rules.key_of_result(&results.events, row);
            !self.detached.contains_key(&key) && !self.moves.contains_key(&key)
        })
    }

    /// The nearest position of the stage at which a detached key has something to do.
    pub(in crate::stage) fn need(&self, rules: &Evaluator) -> Option<Time> {
        earliest(self.detached.values().map(|own| own.need(rules)))
    }

    /// The keys that can go back into the stage's engine at `position`. Until `shadow` after a
    /// change, the plan may drop events that matter only because of it.
    pub(in crate::stage) fn settled(
        &self,
        position: Time,
        shadow: Duration,
    ) -> impl Iterator<Item = &KeyId> {
        let is_settled = move |own: &&DetachedKey| match own.lag {
            _ if self.stale.contains_key(&own.key) => false,
            Duration::ZERO => own.touched + shadow <= position,
            _ => own.is_idle() && own.touched + shadow.max(CLOCK_KEPT) <= position,
        };
        self.detached.values().filter(is_settled).map(|own| &own.key)
    }

    /// Moves the settled keys into the stage's engine. Returns that engine's new state, if any moved.
    pub(in crate::stage) fn attach(
        &mut self,
        engine: &Engine,
        (position, shadow): (Time, Duration),
        (rules, stops): (&Evaluator, &[Time]),
        out: &mut Yield,
    ) -> Result<Option<Vec<u8>>, Error> {
        let (published, mut states) =
            (engine.results_until(&rules.program.rules[0].name), Vec::new());
        let before = self.without_detached(engine, rules);
        for key in Vec::from_iter(self.settled(position, shadow).cloned()) {
            let own = self.detached.get_mut(&key).expect("it is settled");
            // A key that has still to fill windows would give them behind the stream's watermark.
            if own.advance_to(position, (rules, stops), out)? >= published {
                states.push(own.state());
                self.detached.remove(&key);
            }
        }
        (!states.is_empty()).then(|| unite(before, states)).transpose()
    }

    /// The state of the stage's engine with the detached keys that keep up with it. The others start
    /// afresh there, because their timers would all be overdue.
    pub(in crate::stage) fn whole_state(
        &self,
        engine: &Engine,
        position: Time,
        rules: &Evaluator,
    ) -> Result<Vec<u8>, Error> {
        let mut states = Vec::new();
        for own in self.detached.values() {
            if own.lag == Duration::ZERO || rules.is_whole() {
                let mut copy = DetachedKey::new(own.key.clone(), own.state(), own.position);
                copy.advance_to(position, (rules, &[]), &mut Yield::default())?;
                states.push(copy.state());
            }
        }
        match self.detached.is_empty() {
            true => Ok(engine.checkpoint()),
            false => unite(self.without_detached(engine, rules), states),
        }
    }

    /// This is `None` if a detached key stands for the whole stage.
    fn without_detached(&self, engine: &Engine, rules: &Evaluator) -> Option<Vec<u8>> {
        (!rules.is_whole()).then(|| engine.checkpoint_keys(|key| !self.detached.contains_key(&key)))
    }

    /// Lets new versions of the rules take over at `position`. If they have the same keys, a key on
    /// its own clock stays detached and a stale key stays stale. Otherwise this returns the time of
    /// the first change that stays uncorrected.
    pub(in crate::stage) fn change_rules(
        &mut self,
        position: Time,
        (old, new): (&Evaluator, &Evaluator),
    ) -> Result<Option<Time>, Error> {
        let stays = |own: &DetachedKey| own.lag > Duration::ZERO || !own.is_idle();
        let keeps_keys = old.has_same_keys(new) && !new.is_stateless();
        self.detached.retain(|_, own| keeps_keys && stays(own));
        for own in self.detached.values_mut() {
            let clock = (position - own.lag).max(own.position);
            own.advance_to(clock, (old, &[]), &mut Yield::default())?;
            own.change_rules(new)?;
        }
        self.moves.retain(|_, _| keeps_keys);
        // A table that starts afresh needs all that its writers have corrected.
        self.read.retain(|stream, _| !new.program.is_writer(stream));
        Ok(self.stale.extract_if(.., |_, _| !keeps_keys).map(|(_, stale)| stale.first).min())
    }

    /// For each stream of the inbox, the position from which it has changes that are still to count.
    pub(in crate::stage) fn uncounted(&self) -> BTreeMap<Name, Time> {
        let waiting = self.detached.values().filter_map(DetachedKey::first_change);
        let first =
            self.stale.values().map(|stale| stale.first).chain(waiting).min().unwrap_or(Time::MAX);
        self.read.iter().map(|(stream, &read)| (stream.clone(), read.min(first))).collect()
    }

    /// The states of the detached keys at the chosen positions.
    pub(in crate::stage) fn states(
        &self,
        is_chosen: impl Fn(Time) -> bool,
    ) -> Vec<(Time, KeyId, Vec<u8>)> {
        let chosen = self.detached.values().filter(|own| is_chosen(own.position));
        chosen.map(|own| (own.position, own.key.clone(), own.state())).collect()
    }

    /// Drops the detached keys of a rule that has been stopped.
    pub(in crate::stage) fn stop(&mut self) {
        self.detached.clear();
    }

    /// How many keys wait for a replay, and how many run on their own clocks.
    pub(in crate::stage) fn counts(&self) -> (usize, usize) {
        (self.stale.len(), self.detached.values().filter(|own| own.lag > Duration::ZERO).count())
    }

    pub(in crate::stage) fn memory_bytes(&self) -> usize {
        self.detached.values().map(DetachedKey::memory_bytes).sum::<usize>()
            + self.stale.len() * size_of::<(KeyId, Stale)>()
    }
}

fn unite(others: Option<Vec<u8>>, mut states: Vec<Vec<u8>>) -> Result<Vec<u8>, Error> {
    match others {
        Some(others) => checkpoints::unite(&others, &states).map_err(unreadable_checkpoint),
        None => Ok(states.swap_remove(0)),
    }
}
