//! What a stage must not lose: its engine and its position.

use std::sync::Arc;

use fogcep_engine::Engine;
use fogcep_model::Time;
use fogcep_model::columns::Batch;
use fogcep_model::rules::{At, Program};
use fogcep_plan::Assignment;
use fogcep_store::Error;
use serde::{Deserialize, Serialize};

use super::estimate::Sensors;
use crate::context::Context;

/// Batches are logged until they outweigh both this and the last checkpoint.
const MIN_REPLAY_BYTES: usize = 256 << 10;

/// Its note is a checkpoint and then every batch fed since, each committed with the results that it
/// gave. So it recovers without asking anybody, even if the events' origins are gone for good.
pub(super) struct State {
    pub(super) engine: Engine,
    pub(super) marks: Marks,
    note: String,
    checkpoint_bytes: usize,
    replay_bytes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Marks {
    incarnation: u64,
    /// Where these versions of its rules began. They see no earlier event.
    pub(super) began: Time,
    pub(super) position: Time,
    pub(super) owed: Owed,
    /// Until it is first fed, its tables lack what their writers did before it began.
    pub(super) lacks_history: bool,
    pub(super) sensors: Sensors,
}

/// What the flow that last fed a stage has yet to give, from before the stage's position.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Owed {
    Nothing,
    /// Events that it has held back.
    Late,
    /// The slices from there on, which come when they end.
    Slices(Time),
}

impl Marks {
    pub(super) fn advance(&mut self, position: Time, owed: Owed) {
        (self.position, self.owed, self.lacks_history) = (position, owed, false);
    }
}

#[derive(Serialize, Deserialize)]
enum Part<B> {
    Checkpoint(Marks, #[serde(with = "serde_bytes")] Vec<u8>),
    Batch(B, Owed),
}

pub(super) fn note(stage: &str) -> String {
    format!("stage/{stage}")
}

impl State {
    /// The state that this incarnation of the stage left, if it ever ran.
    pub(super) fn recover(
        assignment: &Assignment,
        cx: &mut Context,
    ) -> Result<Option<Self>, Error> {
        let (program, note) = (&assignment.stage.program, note(&assignment.stage.name));
        let mut parts = cx.journal.note::<Part<Batch>>(&note)?.into_iter();
        let Some(Part::Checkpoint(marks, checkpoint)) = parts.next() else { return Ok(None) };
        if marks.incarnation != assignment.incarnation {
            return Ok(None);
        }
        let engine = restored(program, &checkpoint, marks.began, cx)?;
        let mut state =
            Self { engine, marks, note, checkpoint_bytes: checkpoint.len(), replay_bytes: 0 };
        for part in parts {
            if let Part::Batch(batch, owed) = part {
                state.replay_bytes += batch.size_bytes() + size_of::<Batch>();
                state.apply(&batch, owed, program);
                state.engine.drain_with(|_| {});
            }
        }
        Ok(Some(state))
    }

    pub(super) fn begin(assignment: &Assignment, start: Time, cx: &mut Context) -> Self {
        let incarnation = assignment.incarnation;
        let marks = Marks {
            incarnation,
            began: start,
            position: start,
            owed: Owed::Nothing,
            lacks_history: true,
            sensors: Sensors::default(),
        };
        let engine = ended(
            Engine::new(&assignment.stage.program, options(&assignment.stage.program, start, cx)),
            cx,
        );
        let mut state = Self {
            engine,
            marks,
            note: note(&assignment.stage.name),
            checkpoint_bytes: 0,
            replay_bytes: 0,
        };
        state.checkpoint(cx);
        state
    }

    /// New versions of its rules take over at its position. The others keep their state.
    pub(super) fn change(&mut self, program: &Arc<Program>, cx: &mut Context) -> Result<(), Error> {
        let marks = &mut self.marks;
        (marks.began, marks.owed, marks.lacks_history) = (marks.position, Owed::Nothing, true);
        self.engine = self.copy_engine(program, cx)?;
        self.checkpoint(cx);
        Ok(())
    }

    pub(super) fn copy_engine(&self, program: &Program, cx: &Context) -> Result<Engine, Error> {
        restored(program, &self.engine.checkpoint(), self.marks.began, cx)
    }

    /// Feeds the engine, and stages what would rebuild it. The caller stages the results.
    pub(super) fn feed(&mut self, batch: &Batch, owed: Owed, program: &Program, cx: &mut Context) {
        self.apply(batch, owed, program);
        if self.replay_bytes > self.checkpoint_bytes.max(MIN_REPLAY_BYTES) {
            self.checkpoint(cx);
        } else {
            self.replay_bytes +=
                cx.journal.extend_note(&self.note, &Part::Batch(batch, owed)) + size_of::<Batch>();
        }
    }

    fn apply(&mut self, batch: &Batch, owed: Owed, program: &Program) {
        self.engine.feed(batch);
        self.marks.sensors.observe(batch, program);
        self.marks.advance(batch.until, owed);
    }

    fn checkpoint(&mut self, cx: &mut Context) {
        let part = Part::<Batch>::Checkpoint(self.marks.clone(), self.engine.checkpoint());
        (self.checkpoint_bytes, self.replay_bytes) = (cx.journal.set_note(&self.note, &part), 0);
    }
}

fn options(program: &Program, start: Time, cx: &Context) -> fogcep_engine::Options {
    let usual = cx.settings.engine_options(start.is_finite().then_some(start));
    // Windows that can take slices need more memory, and a node's own events never come in them.
    let takes_slices = program.rules.iter().all(|rule| rule.at != Some(At::EachNode));
    fogcep_engine::Options { takes_slices, ..usual }
}

fn restored(
    program: &Program,
    checkpoint: &[u8],
    start: Time,
    cx: &Context,
) -> Result<Engine, Error> {
    let engine = Engine::restore(program, options(program, start, cx), checkpoint);
    Ok(ended(engine.map_err(Error::unreadable("a stage's checkpoint"))?, cx))
}

fn ended(mut engine: Engine, cx: &Context) -> Engine {
    if let Some(recording) = &cx.settings.recording {
        engine.end_recording_at(*recording.end());
    }
    engine
}
