//! A key that runs apart from its stage's engine, on its own clock.

use fogcep_engine::Engine;
use fogcep_model::columns::{Batch, Events, ResultId, Results};
use fogcep_model::{Duration, Time};
use fogcep_plan::Grid;
use fogcep_proto::{Wire, convert, message, node as pb};
use fogcep_store::Error;

use super::evaluator::{Evaluator, KeyId};
use crate::clock::earliest;
use crate::late::changes::{self, Mark};
use crate::stage::input::slice_before;

/// The key is fed all its events and changes, where the stage's engine gets only what a plan lets
/// through. It advances no further than its last event or timer requires. A change that lies ahead of
/// it therefore costs no replay.
pub(super) struct DetachedKey {
    pub(super) key: KeyId,
    state: KeyState,
    /// The watermark of its state.
    pub(super) position: Time,
    deadline: Option<Time>,
    /// The events and the changes that it has not been fed yet.
    events: Batch,
    changes: Batch,
    pub(super) newest: Time,
    /// How far its clock trails the stage's. This is zero unless its newest event came late.
    pub(super) lag: Duration,
    /// The watermark at which a change last came. An idle stage may not have reached it yet.
    pub(super) touched: Time,
    pub(super) used_ids: Vec<UsedId>,
}

/// An engine is large, so only a key that stands for its whole stage keeps one.
enum KeyState {
    Saved(Vec<u8>),
    Running(Box<Engine>),
}

/// The id of a result that once lay ahead of a key, which may therefore give it again.
pub(super) struct UsedId {
    pub(super) id: ResultId,
    pub(super) time: Time,
    pub(super) revision: u32,
    /// Whether the result was moved to an earlier time. Otherwise it was retracted.
    pub(super) stands: bool,
}

/// Results of one key.
pub(in crate::stage) struct KeyResults {
    pub(in crate::stage) results: Results,
    /// How far the key's clock trails.
    pub(in crate::stage) lag: Duration,
    /// The results before this time are late, wherever their stream's watermark stands.
    pub(in crate::stage) late_until: Time,
}

/// What keys have given while they advanced.
#[derive(Default)]
pub(in crate::stage) struct Yield {
    pub(in crate::stage) results: Vec<KeyResults>,
    /// The results among them that were retracted before, each with its new revision.
    pub(in crate::stage) revisions: Vec<(ResultId, u32)>,
    /// The state that each key had at the positions of the snapshots that it passed.
    pub(in crate::stage) states: Vec<(Time, KeyId, Vec<u8>)>,
    /// The position from which a key that outgrew its memory gives nothing.
    pub(in crate::stage) overloaded: Option<Time>,
}

message! {
    UsedId as pb::UsedId { id, time, revision, stands }
}

convert!(DetachedKey as pb::DetachedKey:
    |own| pb::DetachedKey {
        key: own.key.to_wire(),
        state: own.state(),
        position: own.position.to_wire(),
        deadline: own.deadline.to_wire(),
        events: own.events.to_wire(),
        changes: own.changes.to_wire(),
        newest: own.newest.to_wire(),
        lag: own.lag.to_wire(),
        touched: own.touched.to_wire(),
        used_ids: own.used_ids.to_wire(),
    },
    |wire| Self {
        key: Wire::from_wire(wire.key)?,
        state: KeyState::Saved(wire.state),
        position: Wire::from_wire(wire.position)?,
        deadline: Wire::from_wire(wire.deadline)?,
        events: Wire::from_wire(wire.events)?,
        changes: Wire::from_wire(wire.changes)?,
        newest: Wire::from_wire(wire.newest)?,
        lag: Wire::from_wire(wire.lag)?,
        touched: Wire::from_wire(wire.touched)?,
        used_ids: Wire::from_wire(wire.used_ids)?,
    },
);

impl DetachedKey {
    pub(super) fn new(key: KeyId, state: Vec<u8>, position: Time) -> Self {
        Self {
            key,
            state: KeyState::Saved(state),
            position,
            // A restored engine knows its timers only after its next step.
            deadline: position.is_finite().then_some(position),
            events: Batch::empty(Time::MAX),
            changes: Batch::empty(Time::MAX),
            newest: Time::MIN,
            lag: Duration::ZERO,
            touched: Time::MIN,
            used_ids: Vec::new(),
        }
    }

    pub(super) fn state(&self) -> Vec<u8> {
        match &self.state {
            KeyState::Saved(bytes) => bytes.clone(),
            KeyState::Running(engine) => engine.checkpoint(),
        }
    }

    /// Takes events that came in time. Those before its position are backfill.
    pub(super) fn take_events(&mut self, events: Batch) {
        if let Some(last) = events.last_time().filter(|&last| last >= self.newest) {
            (self.newest, self.lag) = (last, Duration::ZERO);
        }
        events.streams.into_iter().for_each(|events| self.events.add(events));
        self.events.sort();
    }

    /// Takes changes that reach the stage at `position`.
    pub(super) fn take_changes(&mut self, changes: Batch, position: Time, rules: &Evaluator) {
        self.touched = self.touched.max(position).max(changes.last_time().unwrap_or(position));
        for changes in changes.streams {
            let heard = (0..changes.len()).map(|row| Mark::of(&changes, row).heard);
            self.touched = heard.fold(self.touched, Time::max);
            let newest = (0..changes.len()).rfind(|&row| !Mark::of(&changes, row).withdraws);
            if let Some(row) = newest.filter(|&row| changes.times[row] > self.newest)
                && rules.has_own_clocks()
            {
                // The key's next events get as long to come in order as the stream's others do.
                let intake = rules.program.stream(&changes.stream).and_then(|own| own.intake());
                self.newest = changes.times[row];
                self.lag = (Mark::of(&changes, row).heard - self.newest).max(Duration::ZERO)
                    + intake.map(|intake| intake.late).unwrap_or_default();
            }
            self.changes.add(changes);
        }
        self.changes.sort();
    }

    /// The key's own watermark while the stage is at `position`. A rule on slices gives no result
    /// within a slice, so the key waits at the slice's start for further changes.
    pub(super) fn clock(&self, position: Time, rules: &Evaluator) -> Time {
        match &rules.slicing {
            Some(own) => Grid(own.length).floor(position - self.lag - Duration::TICK).next(),
            None => position - self.lag,
        }
    }

    /// The time of its next event or timer.
    pub(super) fn due(&self) -> Option<Time> {
        let first = earliest([self.events.first_time(), self.changes.first_time(), self.deadline]);
        Some(first?.max(self.position))
    }

    /// The stage's position at which the key's clock passes its next event or timer.
    pub(super) fn need(&self, rules: &Evaluator) -> Option<Time> {
        let due = self.due()?;
        let due =
            rules.slicing.as_ref().map_or(due, |own| Grid(own.length).end(due - Duration::TICK));
        Some(due.next() + self.lag)
    }

    /// Whether time can pass without changing the key's state.
    pub(super) fn is_idle(&self) -> bool {
        self.deadline.is_none() && self.events.is_empty() && self.changes.is_empty()
    }

    /// Gives every result before `until`, and saves its state at each of `stops` that it passes.
    pub(super) fn advance(
        &mut self,
        until: Time,
        (rules, stops): (&Evaluator, &[Time]),
        out: &mut Yield,
    ) -> Result<(), Error> {
        let waiting = self.events.streams.iter().chain(&self.changes.streams);
        let last = waiting.filter_map(|own| own.times[..own.count_before(until)].last()).max();
        let is_due = last.is_some() || self.deadline.is_some_and(|deadline| deadline < until);
        if !is_due || until <= self.position {
            return Ok(());
        }
        let needed = last.map_or(self.position, |&last| last.max(self.position)).next();
        self.run(needed, until, (rules, stops), out).map(drop)
    }

    /// Brings the key's state to that very position. Returns the watermark of its results.
    pub(super) fn advance_to(
        &mut self,
        position: Time,
        (rules, stops): (&Evaluator, &[Time]),
        out: &mut Yield,
    ) -> Result<Time, Error> {
        self.run(position, position, (rules, stops), out)
    }

    /// Runs until `needed`, and on until `until` if a timer lies in between.
    fn run(
        &mut self,
        needed: Time,
        until: Time,
        (rules, stops): (&Evaluator, &[Time]),
        out: &mut Yield,
    ) -> Result<Time, Error> {
        let mut engine = match std::mem::replace(&mut self.state, KeyState::Saved(Vec::new())) {
            KeyState::Saved(bytes) => rules.restore(&bytes, self.position)?.into(),
            KeyState::Running(engine) => engine,
        };
        engine.set_outages(&rules.setup.outages);
        let (from, mut target) = (self.position, needed);
        while self.position < target {
            let stop = stops.iter().copied().find(|&stop| self.position < stop && stop <= target);
            self.feed(&mut engine, stop.unwrap_or(target), rules, out);
            out.states
                .extend(stop.map(|at| (at, self.key.clone(), rules.save(&engine, &self.key))));
            self.deadline = engine.next_deadline();
            if self.position == needed && self.deadline.is_some_and(|deadline| deadline < until) {
                target = until;
            }
        }
        if rules.program.rules.iter().any(|rule| engine.is_overloaded(&rule.name)) {
            out.overloaded = earliest([out.overloaded, Some(from)]);
        }
        let decided = engine.results_until(&rules.program.rules[0].name);
        self.used_ids.retain(|result| result.time >= decided);
        self.state = match rules.is_whole() {
            true => KeyState::Running(engine),
            false => KeyState::Saved(rules.save(&engine, &self.key)),
        };
        Ok(decided)
    }

    fn feed(&mut self, engine: &mut Engine, until: Time, rules: &Evaluator, out: &mut Yield) {
        let mut batch = self.events.take_before(until);
        for changes in self.changes.take_before(until).streams {
            let Some(stream) = rules.program.stream(&changes.stream) else { continue };
            let none = || Events::new(stream.name.clone(), stream.fields.clone());
            let timely = batch.take_stream(&stream.name).unwrap_or_else(none);
            let is_distinct = stream.intake().is_some_and(|intake| intake.distinct);
            batch.add(changes::apply(timely, &changes, is_distinct));
        }
        if let Some(slicing) = &rules.slicing {
            slice_before(&mut batch, self.position, slicing, &rules.program.rules[0].name);
        }
        engine.feed(&batch);
        self.position = until;

        for all in engine.drain_batches() {
            // An alarm that begins also watches the other keys of its EXPECT table.
            let is_own = |row: &usize| rules.key_of_result(&all.events, *row) == self.key.hash;
            let mut own = all.filtered(is_own);
            rules.set_apart(&mut own);
            for id in own.ids.iter_mut().filter(|_| !self.used_ids.is_empty()) {
                let used = |id: ResultId| self.used_ids.iter().rfind(|own| own.id == id);
                while used(*id).is_some_and(|own| own.stands) {
                    id.0 = id.0.wrapping_add(1);
                }
                out.revisions.extend(used(*id).map(|own| (own.id, own.revision + 1)));
            }
            if !own.ids.is_empty() {
                let late_until = if self.lag > Duration::ZERO { Time::MAX } else { self.touched };
                out.results.push(KeyResults { results: own, lag: self.lag, late_until });
            }
        }
    }

    /// Lets new versions of the rules take over where the key's own clock stands.
    pub(super) fn change_rules(&mut self, rules: &Evaluator) -> Result<(), Error> {
        let engine = rules.restore(&self.state(), self.position)?;
        self.state = KeyState::Saved(rules.save(&engine, &self.key));
        (self.deadline, self.used_ids) = (Some(self.position), Vec::new());
        for (waiting, are_changes) in [(&mut self.events, false), (&mut self.changes, true)] {
            let conform = |events: Events| {
                let own = rules.program.fields(&events.stream)?;
                Some(events.conform(&if are_changes { changes::fields(own) } else { own.clone() }))
            };
            waiting.streams = waiting.streams.drain(..).filter_map(conform).collect();
        }
        Ok(())
    }

    /// The time of the first change that it has not been fed yet.
    pub(super) fn first_change(&self) -> Option<Time> {
        self.changes.first_time()
    }

    pub(super) fn waiting_rows(&self) -> usize {
        self.events.len() + self.changes.len()
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let state_bytes = match &self.state {
            KeyState::Saved(bytes) => bytes.len(),
            KeyState::Running(engine) => engine.status().iter().map(|own| own.memory_bytes).sum(),
        };
        size_of::<Self>() + state_bytes + self.events.size_bytes() + self.changes.size_bytes()
    }
}
