//! The durable state of a stage: its engine, and its position in the input.

use fogcep_engine::{Engine, Options};
use fogcep_model::columns::Batch;
use fogcep_model::rules::{At, Program};
use fogcep_model::{Malformed, Time};
use fogcep_plan::Assignment;
use fogcep_proto::node::stage_part::Part;
use fogcep_proto::{Plain, Wire, node as pb, oneof};
use fogcep_store::{Error, Journal};

use super::estimate::Sensors;
use crate::settings::Settings;

/// Batches are logged until they outweigh both this size and the last checkpoint.
const MIN_REPLAY_BYTES: usize = 256 << 10;

/// The state is stored as a checkpoint and every batch fed since, each committed with its results.
/// A stage thus recovers from its own disk, even if the events' origins are gone for good.
pub(super) struct State {
    pub(super) engine: Engine,
    pub(super) input: InputState,
    setup: EngineSetup,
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
    fn to_checkpoint(&self, engine: Vec<u8>) -> pb::StageCheckpoint {
        pb::StageCheckpoint {
            incarnation: self.incarnation,
            began: self.began.micros(),
            position: self.position.micros(),
            owed: self.owed.to_wire(),
            lacks_history: self.lacks_history,
            sensors: self.sensors.to_wire(),
            engine,
        }
    }

    fn from_checkpoint(stored: pb::StageCheckpoint) -> Result<(Self, Vec<u8>), Malformed> {
        let input = Self {
            incarnation: stored.incarnation,
            began: Time::from_micros(stored.began),
            position: Time::from_micros(stored.position),
            owed: Wire::from_wire(stored.owed)?,
            lacks_history: stored.lacks_history,
            sensors: Wire::from_wire(stored.sensors)?,
        };
        Ok((input, stored.engine))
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

impl State {
    /// Recovers the state that this incarnation of the stage left, if it has run before.
    pub(super) fn recover(
        assignment: &Assignment,
        setup: &EngineSetup,
        journal: &mut Journal,
    ) -> Result<Option<Self>, Error> {
        let (program, note) = (&assignment.stage.program, note(&assignment.stage.name));
        let parts = journal.read_note::<Plain<pb::StagePart>>(&note)?;
        let mut parts = parts.into_iter().map(|stored| stored.0.part);
        let (input, checkpoint) = match parts.next() {
            None => return Ok(None),
            Some(Some(Part::Checkpoint(stored))) => InputState::from_checkpoint(stored),
            Some(_) => Err(Malformed),
        }
        .map_err(Error::unreadable(&note))?;
        if input.incarnation != assignment.incarnation {
            return Ok(None);
        }
        let engine = setup.restore(program, &checkpoint, input.began)?;
        let (setup, checkpoint_bytes) = (setup.clone(), checkpoint.len());
        let mut state = Self { engine, input, setup, note, checkpoint_bytes, replay_bytes: 0 };
        for part in parts {
            let logged = match part {
                Some(Part::Batch(it)) => Batch::from_wire(it.batch)
                    .and_then(|batch| Ok((batch, Owed::from_wire(it.owed)?))),
                _ => Err(Malformed),
            };
            let (batch, owed) = logged.map_err(Error::unreadable(&state.note))?;
            state.replay_bytes += batch.size_bytes() + size_of::<Batch>();
            state.apply(&batch, owed, program);
            state.engine.drain_with(|_| {});
        }
        Ok(Some(state))
    }

    pub(super) fn begin(
        assignment: &Assignment,
        start: Time,
        setup: EngineSetup,
        journal: &mut Journal,
    ) -> Self {
        let incarnation = assignment.incarnation;
        let input = InputState {
            incarnation,
            began: start,
            position: start,
            owed: Owed::Nothing,
            lacks_history: true,
            sensors: Sensors::default(),
        };
        let (engine, note) =
            (setup.start(&assignment.stage.program, start), note(&assignment.stage.name));
        let mut state = Self { engine, input, setup, note, checkpoint_bytes: 0, replay_bytes: 0 };
        state.checkpoint(journal);
        state
    }

    /// Lets new versions of rules take over at this position. Unchanged rules keep their state.
    pub(super) fn change(&mut self, program: &Program, journal: &mut Journal) -> Result<(), Error> {
        let input = &mut self.input;
        (input.began, input.owed, input.lacks_history) = (input.position, Owed::Nothing, true);
        self.engine = self.copy_engine(program)?;
        self.checkpoint(journal);
        Ok(())
    }

    pub(super) fn copy_engine(&self, program: &Program) -> Result<Engine, Error> {
        self.setup.restore(program, &self.engine.checkpoint(), self.input.began)
    }

    /// Feeds the engine, and stages what is needed to rebuild it. The caller stages the results.
    pub(super) fn feed(
        &mut self,
        batch: &Batch,
        owed: Owed,
        program: &Program,
        journal: &mut Journal,
    ) {
        self.apply(batch, owed, program);
        if self.replay_bytes > self.checkpoint_bytes.max(MIN_REPLAY_BYTES) {
            self.checkpoint(journal);
        } else {
            let part =
                Part::Batch(pb::LoggedBatch { batch: batch.to_wire(), owed: owed.to_wire() });
            self.replay_bytes +=
                journal.append_note(&self.note, &stored(part)) + size_of::<Batch>();
        }
    }

    fn apply(&mut self, batch: &Batch, owed: Owed, program: &Program) {
        self.engine.feed(batch);
        self.input.sensors.observe(batch, program);
        self.input.advance(batch.until, owed);
    }

    fn checkpoint(&mut self, journal: &mut Journal) {
        let part = stored(Part::Checkpoint(self.input.to_checkpoint(self.engine.checkpoint())));
        (self.checkpoint_bytes, self.replay_bytes) = (journal.put_note(&self.note, &part), 0);
    }
}

/// What the engines of a node's stages have in common.
#[derive(Clone)]
pub(super) struct EngineSetup {
    options: Options,
    last_event: Time,
}

impl EngineSetup {
    pub(super) fn new(settings: &Settings, last_event: Time) -> Self {
        Self { options: settings.engine_options(), last_event }
    }

    fn options(&self, program: &Program, start: Time) -> Options {
        // Taking slices costs a window memory, and a node's own events never come as slices.
        let takes_slices = program.rules.iter().all(|rule| rule.at != Some(At::EachNode));
        Options { takes_slices, start: start.is_finite().then_some(start), ..self.options.clone() }
    }

    fn start(&self, program: &Program, start: Time) -> Engine {
        let mut engine = Engine::new(program, self.options(program, start));
        engine.end_recording_at(self.last_event);
        engine
    }

    fn restore(&self, program: &Program, checkpoint: &[u8], start: Time) -> Result<Engine, Error> {
        let engine = Engine::restore(program, self.options(program, start), checkpoint);
        let mut engine = engine.map_err(Error::unreadable("a stage's checkpoint"))?;
        engine.end_recording_at(self.last_event);
        Ok(engine)
    }
}
