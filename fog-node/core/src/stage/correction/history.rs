//! The earlier states of a stage, from which replays start.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fogcep_engine::checkpoints;
use fogcep_model::columns::Cursor;
use fogcep_model::key::KeyGroup;
use fogcep_model::{Duration, Name, Time};
use fogcep_proto::node::SavedState;
use fogcep_proto::{Plain, Wire, message, node as pb};
use fogcep_store::{Error, Journal};

use super::evaluator::{Evaluator, KeyId};
use crate::stage::setup::unreadable_checkpoint;

/// A state is spread over notes of about this size, so that one key can be read without the rest.
const PART_BYTES: usize = 32 << 10;
/// A stage keeps the greater number of snapshots, unless they would take more than their share. With
/// fewer than the lesser, a replay would often start before the oldest event that its origins have.
const SNAPSHOTS: RangeInclusive<u64> = 6..=16;
/// The snapshots of one stage may take the journal's size divided by this.
const SHARE: u64 = 8;
/// Snapshots lie about as far apart as they are old, but no further than this.
const WIDEST_STEP: Duration = Duration::from_seconds(86_400);

/// The state of each key at a few positions, more of them recent than old.
///
/// A snapshot first holds the stage's engine as it was. A replayed key that passes the snapshot's
/// position adds its own state, which then counts in place of the old one. So each snapshot stays right
/// for every key, however often the past changes.
#[derive(Default)]
pub(in crate::stage) struct History {
    /// They are sorted by position.
    pub(super) snapshots: Vec<Snapshot>,
    /// Whether other rules, or a stage that this one replaces, judged the events before it began.
    pub(in crate::stage) has_predecessor: bool,
    note: String,
}

#[derive(Clone)]
pub(in crate::stage) struct Snapshot {
    pub(in crate::stage) position: Time,
    /// The state may lack events from this time on, because the plan held them back.
    pub(in crate::stage) owed_from: Time,
    pub(in crate::stage) lacks_history: bool,
    /// The results from its position on follow this cursor.
    pub(in crate::stage) cursor: Cursor,
    /// For each stream of the inbox, the position from which the state may lack its changes.
    pub(in crate::stage) uncounted: BTreeMap<Name, Time>,
    /// Over how many notes the state is spread.
    pub(in crate::stage) parts: u32,
}

message! {
    History as pb::History { snapshots, has_predecessor; note }
    Snapshot as pb::Snapshot { position, owed_from, lacks_history, cursor, uncounted, parts }
}

impl History {
    pub(in crate::stage) fn load(stage: &str, journal: &mut Journal) -> Result<Self, Error> {
        let note = format!("history/{stage}");
        Ok(Self { note: note.clone(), ..journal.read_note(&note)?.pop().unwrap_or_default() })
    }

    /// Deletes every snapshot. `has_predecessor` will describe the next one.
    pub(in crate::stage) fn clear(&mut self, has_predecessor: bool, journal: &mut Journal) {
        if !self.snapshots.is_empty() {
            (0..self.snapshots.len()).rev().for_each(|number| self.remove(number, journal));
            journal.forget_note(&self.note);
        }
        self.has_predecessor = has_predecessor;
    }

    /// The position of the newest snapshot.
    pub(in crate::stage) fn newest(&self) -> Option<Time> {
        self.snapshots.last().map(|snapshot| snapshot.position)
    }

    /// The positions at which a detached key must save its state.
    pub(in crate::stage) fn stops(&self) -> Vec<Time> {
        self.snapshots.iter().filter(|own| own.parts > 0).map(|own| own.position).collect()
    }

    /// The last snapshot at or before that time.
    pub(in crate::stage) fn before(&self, time: Time) -> Option<&Snapshot> {
        self.snapshots.iter().rfind(|snapshot| snapshot.position <= time)
    }

    /// Adds a snapshot with an engine's checkpoint, and drops those that are needed least. A change
    /// can be up to `horizon` late.
    pub(in crate::stage) fn add(
        &mut self,
        mut snapshot: Snapshot,
        state: &[u8],
        (rules, horizon): (&Evaluator, Duration),
        journal: &mut Journal,
    ) -> Result<(), Error> {
        let mut most = *SNAPSHOTS.end();
        if rules.warm_up.is_none() {
            let parts = if rules.is_whole() { 1 } else { state.len().div_ceil(PART_BYTES) };
            snapshot.parts = parts.min(KeyGroup::COUNT) as u32;
            let mut put = |(part, state)| {
                let saved = Plain(SavedState { key: None, state, inherited_at: None });
                journal.put_note(&self.part_note(snapshot.position, part), &saved);
            };
            match snapshot.parts as usize {
                1 => put((0, state.into())),
                parts => {
                    let parts = checkpoints::split(state, parts).map_err(unreadable_checkpoint)?;
                    parts.enumerate().for_each(put);
                }
            }
            most = (journal.ring().size_bytes / SHARE / state.len() as u64)
                .clamp(*SNAPSHOTS.start(), most);
        }
        let now = snapshot.position;
        self.snapshots.push(snapshot);
        // The first one stays, for the changes that are older than all others.
        while self.snapshots.get(1).is_some_and(|second| second.position + horizon < now) {
            self.remove(1, journal);
        }
        while self.snapshots.len() as u64 > most {
            let need = |number: &usize| {
                let [before, own, after] =
                    [0, 1, 2].map(|n| self.snapshots[number + n - 1].position);
                (after - before).seconds() / (now - own).min(WIDEST_STEP).seconds()
            };
            let least = (1..self.snapshots.len() - 1).min_by(|a, b| need(a).total_cmp(&need(b)));
            self.remove(least.expect("there are more than two"), journal);
        }
        journal.put_note(&self.note, self);
        Ok(())
    }

    /// Stages the states that keys had at the positions of snapshots.
    pub(in crate::stage) fn amend(
        &self,
        states: Vec<(Time, KeyId, Vec<u8>)>,
        journal: &mut Journal,
    ) {
        for (position, key, state) in states {
            if let Some(snapshot) = self.before(position).filter(|own| own.position == position) {
                self.add_state(snapshot, &key, (state, None), journal);
            }
        }
    }

    /// Stages the states in which an edit has found the keys that trail the first snapshot.
    pub(in crate::stage) fn inherit(
        &self,
        states: Vec<(Time, KeyId, Vec<u8>)>,
        journal: &mut Journal,
    ) {
        for (position, key, state) in states {
            self.add_state(&self.snapshots[0], &key, (state, Some(position)), journal);
        }
    }

    /// Stages a state that a key is presumed to have at that position, for want of its earlier events.
    pub(super) fn presume(
        &self,
        key: &KeyId,
        (position, state): (Time, Vec<u8>),
        journal: &mut Journal,
    ) {
        if let Some(snapshot) = self.before(position) {
            let later = Some(position).filter(|&own| own > snapshot.position);
            self.add_state(snapshot, key, (state, later), journal);
        }
    }

    fn add_state(
        &self,
        snapshot: &Snapshot,
        key: &KeyId,
        (state, inherited_at): (Vec<u8>, Option<Time>),
        journal: &mut Journal,
    ) {
        if snapshot.parts > 0 {
            let saved = SavedState {
                key: Some(key.to_wire()),
                state,
                inherited_at: inherited_at.to_wire(),
            };
            journal.append_note(
                &self.part_note(snapshot.position, snapshot.part_of(key)),
                &Plain(saved),
            );
        }
    }

    /// The state of each of those keys in a snapshot, with its position. With `amended` false it is the
    /// state that the key had when the snapshot was taken.
    pub(super) fn states<'k>(
        &self,
        snapshot: &Snapshot,
        keys: impl Iterator<Item = &'k KeyId>,
        amended: bool,
        (rules, journal): (&Evaluator, &mut Journal),
    ) -> Result<BTreeMap<KeyId, (Time, Vec<u8>)>, Error> {
        let (mut by_part, mut states) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        keys.for_each(|key| by_part.entry(snapshot.part_of(key)).or_default().push(key));
        for (part, keys) in by_part {
            let mut saved = BTreeMap::new();
            for Plain(SavedState { key, state, inherited_at }) in
                journal.read_note(&self.part_note(snapshot.position, part))?
            {
                let is_amendment = inherited_at.is_none_or(|own| own > snapshot.position.micros());
                if key.is_none() || is_amendment == amended {
                    saved.insert(
                        key,
                        (inherited_at.map_or(snapshot.position, Time::from_micros), state),
                    );
                }
            }
            let ((position, all), mut engine) = (saved.remove(&None).unwrap_or_default(), None);
            for key in keys {
                let state = match (saved.remove(&Some(key.to_wire())), &engine) {
                    (Some(own), _) => own,
                    (None, _) if rules.is_whole() => (position, all.clone()),
                    (None, Some(engine)) => (position, rules.save(engine, key)),
                    (None, None) => {
                        (position, rules.save(engine.insert(rules.restore(&all, position)?), key))
                    }
                };
                states.insert(key.clone(), state);
            }
        }
        Ok(states)
    }

    fn remove(&mut self, number: usize, journal: &mut Journal) {
        let Snapshot { position, parts, .. } = self.snapshots.remove(number);
        (0..parts as usize).for_each(|part| journal.forget_note(&self.part_note(position, part)));
    }

    fn part_note(&self, position: Time, part: usize) -> String {
        format!("{}/{}/{part}", self.note, position.micros())
    }
}

impl Snapshot {
    fn part_of(&self, key: &KeyId) -> usize {
        checkpoints::part_of(key.hash.group(), self.parts as usize)
    }
}
