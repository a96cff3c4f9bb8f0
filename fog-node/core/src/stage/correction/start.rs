//! Decides where the replay of each key starts, and loads its state and its changes.

use std::collections::BTreeMap;
use std::ops::Range;

use fogcep_engine::checkpoints;
use fogcep_model::columns::{Batch, Cursor};
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::Gap;
use fogcep_store::{Error, Journal};

use super::detached::DetachedKey;
use super::evaluator::KeyId;
use super::history::Snapshot;
use super::moves::{Move, presumed_state};
use super::pairing::Upstream;
use super::sources::Sources;
use crate::stage::setup::unreadable_checkpoint;
use crate::stage::state::State;
use crate::streams::gap;

/// A key that is ready to be fed the events that came in time.
pub(super) struct Start {
    pub(super) key: DetachedKey,
    /// Its results from this time on may change.
    pub(super) from: Time,
    /// It needs the events from this time on.
    pub(super) pull_from: Time,
    /// Whether it also needs all that the writers of its tables have ever given.
    pub(super) lacks_history: bool,
    /// Its results from `from` on follow this cursor.
    pub(super) cursor: Cursor,
    /// The span in which it has only its late events, since the others went to the stage's predecessor.
    pub(super) partial: Option<Gap>,
    pub(super) upstream: Upstream,
    /// Whether it is replayed only because it has moved, and has had no late event.
    pub(super) has_only_moved: bool,
    /// The spans that this key alone cannot be replayed over.
    pub(super) lost: Vec<Gap>,
}

/// What a key starts from.
struct Base<'a> {
    snapshot: &'a Snapshot,
    /// Its state in that snapshot, unless it starts without any.
    state: Option<Vec<u8>>,
    /// It takes no event or change from before this time.
    oldest: Time,
}

/// Prepares the replay of stale keys, without the suppliers that are `gone`. Also returns the other input
/// that is no longer to be had.
pub(super) fn prepare(
    (keys, gone): (&[KeyId], &[Gap]),
    state: &State,
    (sources, node): (&mut Sources, &Name),
    journal: &mut Journal,
) -> Result<(Vec<Start>, Vec<Gap>), Error> {
    let (bases, rules) = (bases((keys, gone), state, journal)?, &state.rules);
    let mut lost = Vec::new();

    let mut changes = BTreeMap::<KeyId, Batch>::new();
    for (stream, &until) in &state.late.read {
        // Earlier changes are part of the first snapshot, or were for other rules.
        let uncounted = state.history.snapshots[0].uncounted.get(stream);
        let floor = uncounted.map_or(floor(state), |&own| own.min(floor(state)));
        let needs = bases.values().map(|base| match base.fills(stream, state) {
            true => Time::MIN,
            false => base.oldest.max(floor),
        });
        let mut position = needs.min().unwrap_or(until);
        while let Some(heard) = sources.read_inbox(stream, (position, until), journal)? {
            lost.extend(heard.is_lost.then(|| gap(node, stream, position..heard.until)));
            let all = Batch { streams: heard.changes.into_iter().collect(), until: Time::MAX };
            for (key, more) in rules.split(&all, |key| bases.contains_key(key)) {
                let own = changes.entry(key).or_insert(Batch::empty(Time::MAX));
                more.streams.into_iter().for_each(|more| own.add(more));
            }
            position = heard.until;
        }
    }
    changes.values_mut().for_each(Batch::sort);
    let start = |(key, base): (KeyId, Base)| {
        let changes = changes.remove(&key).unwrap_or(Batch::empty(Time::MAX));
        base.start(key, changes, state, (node, gone))
    };
    Ok((bases.into_iter().map(start).collect(), lost))
}

/// The time of the first result that a stale key's changes can affect, or that the key has yet to give.
/// A replay takes the place of a detached key, so it must give what that one still owes.
fn first_result(key: &KeyId, State { late, input, rules, .. }: &State) -> Time {
    let owed = late.detached.get(key).and_then(DetachedKey::due).unwrap_or(Time::MAX);
    late.stale[key].first.min(owed).min(input.position) - rules.look_ahead
}

/// A key that starts without state takes the events that came in time from here on.
fn floor(State { input, history, rules, .. }: &State) -> Time {
    if rules.warm_up.is_some() { input.began } else { history.snapshots[0].position }
}

fn bases<'a>(
    (keys, gone): (&[KeyId], &[Gap]),
    state @ State { history, rules, .. }: &'a State,
    journal: &mut Journal,
) -> Result<BTreeMap<KeyId, Base<'a>>, Error> {
    let (mut by_snapshot, mut bases) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for key in keys {
        let first = first_result(key, state);
        let mut snapshot = history.before(first);
        if let Some(moved @ Move { home: Some(_), .. }) = state.late.moves.get(key) {
            let oldest = first.max(state.input.began).max(moved.given_until);
            if moved.lost_home(gone, state.input.began).is_some()
                && let Some(presumed) =
                    presumed_state((&moved.key, moved.open_since), oldest, rules)?
            {
                let snapshot = history.before(oldest).unwrap_or(&history.snapshots[0]);
                history.presume(key, (oldest, presumed.clone()), journal);
                bases.insert(key.clone(), Base { snapshot, state: Some(presumed), oldest });
                continue;
            }
            // The later snapshots were taken while the key was at its home.
            snapshot = snapshot.filter(|_| rules.warm_up.is_some());
        }
        by_snapshot.entry(snapshot.map(|own| own.position)).or_default().push(key);
    }
    for (position, keys) in by_snapshot {
        let found = position.and_then(|position| history.before(position));
        let snapshot = found.unwrap_or(&history.snapshots[0]);
        if let Some(warm_up) = rules.warm_up {
            let base =
                |key| Base { snapshot, state: None, oldest: first_result(key, state) - warm_up };
            bases.extend(keys.into_iter().map(|key| (key.clone(), base(key))));
            continue;
        }
        // A key that had no state at the first snapshot can as well begin before that. What earlier
        // replays have added to that snapshot comes from changes that the key will take anew.
        let reads_tables = rules.program.rules.iter().any(|rule| rule.reads_written_table);
        let may_begin_earlier = found.is_none() && (snapshot.lacks_history || !reads_tables);
        for (key, (position, saved)) in
            history.states(snapshot, keys.into_iter(), found.is_some(), (rules, journal))?
        {
            let base = match may_begin_earlier
                && checkpoints::is_blank(&saved).map_err(unreadable_checkpoint)?
            {
                true => Base { snapshot, state: None, oldest: Time::MIN },
                false => Base { snapshot, state: Some(saved), oldest: position },
            };
            bases.insert(key, base);
        }
    }
    Ok(bases)
}

impl Base<'_> {
    /// Whether the key needs all of that stream, to fill a table.
    fn fills(&self, stream: &str, state: &State) -> bool {
        self.snapshot.lacks_history && state.rules.program.is_writer(stream)
    }

    fn start(
        self,
        key: KeyId,
        mut changes: Batch,
        state: &State,
        (node, gone): (&Name, &[Gap]),
    ) -> Start {
        let State { input, history, rules, .. } = state;
        let (first, floor) = (first_result(&key, state), floor(state));
        let from = first.max(self.oldest);
        let lacks = |span: Range<Time>| {
            (!span.is_empty()).then(|| gap(node, &rules.program.rules[0].name, span))
        };
        let mut lost = Vec::from_iter(lacks(first..from));
        for own in changes.streams.iter_mut().filter(|own| !self.fills(&own.stream, state)) {
            own.take_before(self.oldest);
        }
        let Self { snapshot, state: saved, oldest } = self;
        let moved = state.late.moves.get(&key);
        let has_only_moved = moved.is_some() && changes.is_empty();
        let owed_from = if oldest > snapshot.position { oldest } else { snapshot.owed_from };
        // What a lost home has given stands, and nobody knows what it had yet to give.
        if let Some((moved, home)) =
            moved.and_then(|own| Some((own, own.lost_home(gone, input.began)?)))
        {
            let until = from.max(moved.given_until);
            lost = vec![gap(&home.node, &home.stream, from - Duration::TICK..until)];
        }
        let (mut key, pull_from, partial) = match saved {
            Some(saved) => (DetachedKey::new(key, saved, oldest), owed_from, None),
            None => {
                let read = changes.streams.iter().filter(|own| !rules.only_writes(&own.stream));
                let firsts = read.filter_map(|own| own.times.first().copied());
                let begins = firsts.fold(floor, Time::min).max(oldest);
                let blank = rules.save(&rules.setup.start(&rules.program, begins), &key);
                // An earlier release kept no snapshots.
                lost.extend(lacks(begins.max(input.began)..floor));
                let partial = lacks(begins..input.began).filter(|_| history.has_predecessor);
                let first_seen = moved.map_or(Time::MIN, |moved| moved.first_seen);
                (DetachedKey::new(key, blank, begins), begins.max(floor).max(first_seen), partial)
            }
        };
        let upstream = Upstream::of(&changes);
        key.take_changes(changes, input.position, rules);
        // Without a snapshot before them, the results may lie anywhere in the log.
        let cursor = history.before(from.max(floor)).map_or(Cursor::START, |own| own.cursor);
        Start {
            key,
            from,
            pull_from,
            lacks_history: snapshot.lacks_history,
            cursor,
            partial,
            upstream,
            has_only_moved,
            lost,
        }
    }
}
