//! The durable state of a stage: its engine, and its position in the input.

use std::collections::BTreeMap;

use fogcep_engine::Engine;
use fogcep_model::columns::{Batch, Results};
use fogcep_model::key::Key;
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Malformed, Name, Time};
use fogcep_plan::{Assignment, Gap, Stage};
use fogcep_proto::node::stage_part::Part;
use fogcep_proto::{Plain, Wire, node as pb, oneof};
use fogcep_store::{Error, Journal};

use super::correction::{Evaluator, History, LateKeys, Move, Replayed, Snapshot, Yield};
use super::estimate::Sensors;
use super::input::owed_from;
use super::outages;
use super::setup::EngineSetup;
use super::share::Share;
use crate::codec::IDLE_STEP;
use crate::flow::FlowContext;

/// Batches are logged until they outweigh both this size and the last checkpoint.
const MIN_REPLAY_BYTES: usize = 256 << 10;
/// A checkpoint also becomes a snapshot for replays, unless the last one is younger than this.
const SHORTEST_SNAPSHOT_STEP: Duration = Duration::from_seconds(10);
/// A quiet stage takes a snapshot this often, so that a replay need not pull much.
const SNAPSHOT_STEP: Duration = Duration::from_seconds(600);
/// Snapshots are kept at least as long as an origin keeps its events by default.
const SHORTEST_HORIZON: Duration = Duration::from_seconds(7 * 86_400);

/// The state is stored as a checkpoint and every batch fed since, each committed with its results.
/// A stage thus recovers from its own disk, even if the events' origins are gone for good.
pub(super) struct State {
    pub(super) engine: Engine,
    pub(super) input: InputState,
    pub(super) late: LateKeys,
    pub(super) history: History,
    pub(super) rules: Evaluator,
    pub(super) has_gaps: bool,
    pub(super) share: Share,
    note: String,
    checkpoint_bytes: usize,
    replay_bytes: usize,
}

/// How far a stage has read its input.
#[derive(Clone)]
pub(super) struct InputState {
    incarnation: u64,
    /// The position at which the current versions of the rules began. They see no earlier event.
    pub(super) began: Time,
    pub(super) position: Time,
    pub(super) owed: Owed,
    /// Until the stage is first fed, its tables lack what their writers did before it began.
    pub(super) lacks_history: bool,
    pub(super) sensors: Sensors,
    pub(super) outages: Vec<Gap>,
}

/// What the stage's flow has yet to give from before the stage's position.
#[derive(Clone, Copy)]
pub(super) enum Owed {
    Nothing,
    /// The flow has held events back.
    Late,
    /// The flow owes the slices from this time on, which it gives when they end.
    Slices(Time),
}

impl InputState {
    fn to_checkpoint(&self, late: &LateKeys, engine: Vec<u8>) -> pb::StageCheckpoint {
        pb::StageCheckpoint {
            incarnation: self.incarnation,
            began: self.began.micros(),
            position: self.position.micros(),
            owed: self.owed.to_wire(),
            lacks_history: self.lacks_history,
            sensors: self.sensors.to_wire(),
            outages: self.outages.to_wire(),
            engine,
            late: (!late.is_untouched()).then(|| late.to_wire()),
        }
    }

    fn from_checkpoint(
        stored: pb::StageCheckpoint,
    ) -> Result<(Self, LateKeys, Vec<u8>), Malformed> {
        let input = Self {
            incarnation: stored.incarnation,
            began: Time::from_micros(stored.began),
            position: Time::from_micros(stored.position),
            owed: Wire::from_wire(stored.owed)?,
            lacks_history: stored.lacks_history,
            sensors: Wire::from_wire(stored.sensors)?,
            outages: Wire::from_wire(stored.outages)?,
        };
        Ok((input, Wire::from_wire(stored.late.unwrap_or_default())?, stored.engine))
    }

    pub(super) fn advance(&mut self, position: Time, owed: Owed) {
        (self.position, self.owed, self.lacks_history) = (position, owed, false);
    }
}

oneof! {
    Owed as pb::Owed, pb::owed::Kind { Nothing, Late, Slices(from) }
}

fn stored(part: Part) -> Plain<pb::StagePart> {
    Plain(pb::StagePart { part: Some(part) })
}

pub(super) fn note(stage: &str) -> String {
    format!("stage/{stage}")
}

/// The results that a stage has to publish after it was fed.
pub(super) struct Fed {
    /// Those of the stage's engine, without those of the detached keys.
    pub(super) results: Vec<Results>,
    pub(super) detached: Yield,
    /// The events that have decided their keys afresh, if the stage has a gap.
    pub(super) decided: Vec<(Key, Time)>,
    /// The stage's position and the watermark of its results, as they were before.
    pub(super) from: Time,
    pub(super) published: Time,
    pub(super) position: Time,
    /// The provisional results from this time on wait for the replay of a moved key.
    pub(super) undecided_from: Time,
}

impl State {
    /// Recovers the state that this incarnation of the stage left, if it has run before.
    pub(super) fn recover(
        assignment: &Assignment,
        setup: &EngineSetup,
        cx: &mut FlowContext,
    ) -> Result<Option<Self>, Error> {
        let (stage, journal) = (&assignment.stage, &mut cx.streams.journal);
        let note = note(&stage.name);
        let parts = journal.read_note::<Plain<pb::StagePart>>(&note)?;
        let mut parts = parts.into_iter().map(|stored| stored.0.part);
        let (input, late, checkpoint) = match parts.next() {
            None => return Ok(None),
            Some(Some(Part::Checkpoint(stored))) => InputState::from_checkpoint(stored),
            Some(_) => Err(Malformed),
        }
        .map_err(Error::unreadable(&note))?;
        if input.incarnation != assignment.incarnation {
            return Ok(None);
        }
        let mut state = Self {
            engine: setup.restore(&stage.program, &checkpoint, input.began)?,
            rules: Evaluator::new(&stage.program, setup.clone(), input.began),
            input,
            late,
            history: History::load(&stage.name, journal)?,
            has_gaps: false,
            share: Share::default(),
            note,
            checkpoint_bytes: checkpoint.len(),
            replay_bytes: 0,
        };
        drop(checkpoint);
        state.share_outages(stage);
        for part in parts {
            let part = part.ok_or(Malformed).map_err(Error::unreadable(&state.note))?;
            state.replay_bytes += part.encoded_len() + size_of::<Batch>();
            state.redo(part, stage)?;
        }
        // An earlier release kept no history.
        if state.history.newest().is_none() && !state.rules.is_stateless() {
            state.history.clear(true, journal);
            state.checkpoint(stage, cx)?;
        }
        Ok(Some(state))
    }

    /// Repeats what a logged part did to the state. Its results were committed with it.
    fn redo(&mut self, part: Part, stage: &Stage) -> Result<(), Error> {
        let unreadable = || Error::unreadable("a stage's log");
        match part {
            Part::Batch(pb::LoggedBatch { batch, owed, watched }) => {
                let batch = Batch::from_wire(batch).map_err(unreadable())?;
                let streams = Wire::from_wire(watched).map_err(unreadable())?;
                let owed = Owed::from_wire(owed).map_err(unreadable())?;
                self.apply(&batch, &Batch { streams, until: batch.until }, owed).map(drop)
            }
            Part::Changes(pb::LoggedChanges { changes, read }) => {
                let changes = Batch::from_wire(changes).map_err(unreadable())?;
                self.apply_changes(&changes, Wire::from_wire(read).map_err(unreadable())?).map(drop)
            }
            Part::Replay(replayed) => {
                self.late.take_replayed(Wire::from_wire(replayed).map_err(unreadable())?);
                Ok(())
            }
            Part::Moves(pb::LoggedMoves { moves }) => {
                self.late.take_moves(Wire::from_wire(moves).map_err(unreadable())?, &self.rules);
                Ok(())
            }
            Part::Outages(new) => {
                self.add_outages(Wire::from_wire(new.gaps).map_err(unreadable())?, stage);
                Ok(())
            }
            Part::Checkpoint(_) => Err(unreadable()(Malformed)),
        }
    }

    pub(super) fn begin(
        assignment @ Assignment { stage, incarnation, .. }: &Assignment,
        start: Time,
        setup: EngineSetup,
        cx: &mut FlowContext,
    ) -> Result<Self, Error> {
        let mut state = Self {
            engine: setup.start(&stage.program, start),
            input: InputState {
                incarnation: *incarnation,
                began: start,
                position: start,
                owed: Owed::Nothing,
                lacks_history: true,
                sensors: Sensors::default(),
                outages: Vec::new(),
            },
            late: LateKeys::default(),
            history: History::load(&stage.name, &mut cx.streams.journal)?,
            rules: Evaluator::new(&stage.program, setup, start),
            has_gaps: false,
            share: Share::default(),
            note: note(&stage.name),
            checkpoint_bytes: 0,
            replay_bytes: 0,
        };
        state.history.clear(assignment.has_predecessor(), &mut cx.streams.journal);
        state.checkpoint(stage, cx)?;
        Ok(state)
    }

    /// Lets new versions of rules take over at this position. Unchanged rules keep their state.
    /// Returns the time of the first late event whose correction was still to come.
    pub(super) fn change(
        &mut self,
        stage: &Stage,
        cx: &mut FlowContext,
    ) -> Result<Option<Time>, Error> {
        let input = &mut self.input;
        (input.began, input.owed, input.lacks_history) = (input.position, Owed::Nothing, true);
        self.engine = self.copy_engine(&stage.program)?;
        self.share.open_alarms.clear();
        let rules = Evaluator::new(&stage.program, self.rules.setup.clone(), self.input.began);
        let uncorrected = self.late.change_rules(self.input.position, (&self.rules, &rules))?;
        self.rules = rules;
        self.history.clear(true, &mut cx.streams.journal);
        self.checkpoint(stage, cx)?;
        self.history
            .inherit(self.late.states(|own| own < self.input.position), &mut cx.streams.journal);
        Ok(uncorrected)
    }

    /// Takes other rows for the tables of the same rules.
    pub(super) fn change_rows(&mut self, stage: &Stage) -> Result<(), Error> {
        self.rules.program = stage.program.clone();
        self.engine = self.rules.restore(&self.engine.checkpoint(), self.input.began)?;
        Ok(())
    }

    /// An engine that goes on from here, with the detached keys in it.
    pub(super) fn copy_engine(&self, program: &Program) -> Result<Engine, Error> {
        let position = self.input.position;
        let mut state = self.late.whole_state(&self.engine, position, &self.rules)?;
        if self.share.keys.is_some() || !self.late.moves.is_empty() {
            state = self.share.presume(&state, (&self.late, position), &self.rules)?;
        }
        self.rules.setup.restore(program, &state, self.input.began)
    }

    /// How far the stage has read a stream of its node's inbox.
    pub(super) fn inbox_position(&self, stream: &Name) -> Time {
        let first =
            || if self.rules.program.is_writer(stream) { Time::MIN } else { self.input.began };
        self.late.read.get(stream).copied().unwrap_or_else(first)
    }

    /// Feeds the engine and the detached keys, and stages what is needed to rebuild them. A detached
    /// key goes back into the engine once `shadow` has passed since its last change.
    pub(super) fn feed(
        &mut self,
        (batch, watched): (&Batch, &Batch),
        owed: Owed,
        (stage, shadow): (&Stage, Option<Duration>),
        cx: &mut FlowContext,
    ) -> Result<Fed, Error> {
        let mut fed = self.apply(batch, watched, owed)?;
        let position = self.input.position;
        // The slices that are still owed would count the events of a detached key again.
        let shadow = shadow.filter(|_| !matches!(owed, Owed::Slices(from) if from < position));
        let shadow = shadow.filter(|&shadow| self.late.settled(position, shadow).next().is_some());
        let age = self.history.newest().map_or(Duration::ZERO, |newest| position - newest);
        let is_repaid = self.replay_bytes >= self.checkpoint_bytes / 8;
        let is_due = self.replay_bytes > self.checkpoint_bytes.max(MIN_REPLAY_BYTES)
            || is_repaid && (shadow.is_some() || age >= SNAPSHOT_STEP)
            || age >= IDLE_STEP;
        if let Some(shadow) = shadow.filter(|_| is_due)
            && let rules = (&self.rules, &self.history.stops()[..])
            && let Some(state) =
                self.late.attach(&self.engine, (position, shadow), rules, &mut fed.detached)?
        {
            self.engine = self.rules.setup.restore(&stage.program, &state, self.input.began)?;
        }
        self.history.amend(std::mem::take(&mut fed.detached.states), &mut cx.streams.journal);
        if is_due {
            self.checkpoint(stage, cx)?;
        } else {
            let (batch, watched) = (batch.to_wire(), watched.streams.to_wire());
            let part = Part::Batch(pb::LoggedBatch { batch, owed: owed.to_wire(), watched });
            self.log(part, &mut cx.streams.journal);
        }
        Ok(fed)
    }

    /// Takes changes from the inbox, which has then been read as far as `read` says.
    pub(super) fn hear(
        &mut self,
        changes: &Batch,
        read: BTreeMap<Name, Time>,
        journal: &mut Journal,
    ) -> Result<Fed, Error> {
        let part = pb::LoggedChanges { changes: changes.to_wire(), read: read.to_wire() };
        self.log(Part::Changes(part), journal);
        let mut fed = self.apply_changes(changes, read)?;
        self.history.amend(std::mem::take(&mut fed.detached.states), journal);
        Ok(fed)
    }

    pub(super) fn take_replayed(&mut self, replayed: Replayed, journal: &mut Journal) {
        self.log(Part::Replay(replayed.to_wire()), journal);
        self.late.take_replayed(replayed);
    }

    pub(super) fn take_moves(&mut self, moves: Vec<Move>, journal: &mut Journal) {
        self.log(Part::Moves(pb::LoggedMoves { moves: moves.to_wire() }), journal);
        self.late.take_moves(moves, &self.rules);
    }

    /// Takes the outages that came with a batch, before that batch is fed.
    pub(super) fn take_outages(&mut self, new: Vec<Gap>, stage: &Stage, journal: &mut Journal) {
        self.log(Part::Outages(fogcep_proto::plan::Gaps { gaps: new.to_wire() }), journal);
        self.add_outages(new, stage);
    }

    fn add_outages(&mut self, new: Vec<Gap>, stage: &Stage) {
        outages::add(&mut self.input.outages, new, self.input.position);
        self.share_outages(stage);
    }

    fn share_outages(&mut self, stage: &Stage) {
        self.rules.setup.outages = outages::for_engine(&self.input.outages, &[], stage);
        self.engine.set_outages(&self.rules.setup.outages);
    }

    fn log(&mut self, part: Part, journal: &mut Journal) {
        self.replay_bytes += journal.append_note(&self.note, &stored(part)) + size_of::<Batch>();
    }

    fn apply(&mut self, batch: &Batch, watched: &Batch, owed: Owed) -> Result<Fed, Error> {
        let (before, mut decided) = (self.progress(), Vec::new());
        match self.has_gaps && self.rules.can_heal() {
            true => decided = self.engine.feed_noting_decided(batch),
            false => self.engine.feed(batch),
        }
        self.input.sensors.observe(batch, &self.rules.program);
        self.input.advance(batch.until, owed);
        self.late.take_events(watched, &self.rules);
        Ok(Fed { decided, ..self.collect(before)? })
    }

    fn apply_changes(&mut self, changes: &Batch, read: BTreeMap<Name, Time>) -> Result<Fed, Error> {
        self.late.read.extend(read);
        self.late.take_changes(changes, self.input.position, &self.rules);
        self.collect(self.progress())
    }

    /// The stage's position, and the watermark of its results.
    fn progress(&self) -> (Time, Time) {
        (self.input.position, self.engine.results_until(&self.rules.program.rules[0].name))
    }

    fn collect(&mut self, (from, published): (Time, Time)) -> Result<Fed, Error> {
        let (position, mut detached) = (self.input.position, Yield::default());
        let results = self
            .engine
            .drain_batches()
            .map(|all| self.late.mask(self.share.mask(all, &self.rules), &self.rules))
            .collect();
        if self.late.has_detached() && self.is_overloaded() {
            self.late.stop();
        } else if self.late.has_detached() {
            self.late.advance(position, (&self.rules, &self.history.stops()), &mut detached)?;
        }
        let undecided_from = self.late.undecided_from();
        Ok(Fed {
            results,
            detached,
            decided: Vec::new(),
            from,
            published,
            position,
            undecided_from,
        })
    }

    /// Whether other rules judged the events before these began.
    pub(super) fn has_predecessor(&self) -> bool {
        self.history.has_predecessor
    }

    pub(super) fn is_overloaded(&self) -> bool {
        self.rules.program.rules.iter().any(|rule| self.engine.is_overloaded(&rule.name))
    }

    fn checkpoint(&mut self, stage: &Stage, cx: &mut FlowContext) -> Result<(), Error> {
        let (engine, position, journal) =
            (self.engine.checkpoint(), self.input.position, &mut cx.streams.journal);
        let is_new =
            |newest: Time| position.is_finite() && position - newest >= SHORTEST_SNAPSHOT_STEP;
        if !self.rules.is_stateless() && self.history.newest().is_none_or(is_new) {
            // The homes may be ahead of the stage, and their results are in the log already.
            let earlier =
                self.history.before(position).filter(|_| position < self.share.given_until);
            let snapshot = Snapshot {
                position,
                owed_from: owed_from(stage, &self.input),
                lacks_history: self.input.lacks_history,
                cursor: earlier.map_or(journal.last_cursor(), |own| own.cursor),
                uncounted: self.late.uncounted(),
                parts: 0,
            };
            let limits = stage.program.streams.iter().filter_map(|own| own.intake()?.correct_for);
            let horizon =
                limits.chain(cx.settings.journal.age).fold(SHORTEST_HORIZON, Duration::max);
            self.history.add(snapshot, &engine, (&self.rules, horizon), journal)?;
            // The other detached keys add their states when they pass this position.
            self.history.amend(self.late.states(|own| own == position), journal);
        }
        let part = stored(Part::Checkpoint(self.input.to_checkpoint(&self.late, engine)));
        (self.checkpoint_bytes, self.replay_bytes) = (journal.put_note(&self.note, &part), 0);
        Ok(())
    }
}
