//! How a node's stages set up their engines.

use std::sync::Arc;

use fogcep_engine::{Engine, Options, Outage};
use fogcep_model::Time;
use fogcep_model::rules::{At, Program};
use fogcep_plan::Stage;
use fogcep_store::Error;

use crate::settings::Settings;

/// What the engines of a node's stages have in common.
#[derive(Clone)]
pub(super) struct EngineSetup {
    options: Options,
    last_event: Time,
    pub(super) outages: Arc<[Outage]>,
}

impl EngineSetup {
    pub(super) fn new(stage: &Stage, settings: &Settings, last_event: Time) -> Self {
        // Taking slices costs a window memory, and a node's own events never come as slices.
        let is_local = stage.is_at_home() || stage.program.rules[0].at == Some(At::EachNode);
        let options = Options { takes_slices: !is_local, ..settings.engine_options() };
        Self { options, last_event, outages: Arc::default() }
    }

    pub(super) fn rule_memory_bytes(&self) -> usize {
        self.options.rule_memory_bytes
    }

    fn options(&self, start: Time) -> Options {
        Options { start: start.is_finite().then_some(start), ..self.options.clone() }
    }

    pub(super) fn start(&self, program: &Program, start: Time) -> Engine {
        let mut engine = Engine::new(program, self.options(start));
        engine.end_recording_at(self.last_event);
        engine.set_outages(&self.outages);
        engine
    }

    /// Rules that are new or changed since the checkpoint begin at `start`.
    pub(super) fn restore(
        &self,
        program: &Program,
        checkpoint: &[u8],
        start: Time,
    ) -> Result<Engine, Error> {
        let engine = Engine::restore(program, self.options(start), checkpoint);
        let mut engine = engine.map_err(unreadable_checkpoint)?;
        engine.end_recording_at(self.last_event);
        engine.set_outages(&self.outages);
        Ok(engine)
    }
}

pub(super) fn unreadable_checkpoint(error: fogcep_engine::RestoreError) -> Error {
    Error::unreadable("a stage's checkpoint")(error)
}
