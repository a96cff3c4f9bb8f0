//! Runs rules on an engine of their own, apart from the fleet and within limits of time and memory.

use std::borrow::Cow;

use fogcep_engine::{Engine, Input, Options, Stride};
use fogcep_model::columns::{Batch, Results};
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Time};

const RULE_MEMORY_BYTES: usize = 32 << 20;
const ALL_MEMORY_BYTES: usize = 256 << 20;
/// The deadline is checked after this many events of a stream, and after this much event time.
const STRIDE: Stride = Stride { events: 256, timers: Some(Duration::from_seconds(3600)) };

/// A trial took longer than its caller allows.
pub(crate) struct TimeUp;

/// Fails once the caller's time is up. The caller supplies this because a core reads no clock.
pub(crate) type Deadline<'a> = &'a dyn Fn() -> Result<(), TimeUp>;

/// An engine whose results go to `take`.
pub(crate) struct Trial<'a, F> {
    engine: Engine,

    deadline: Deadline<'a>,
    take: F,
}

impl<'a, F: FnMut(&Results)> Trial<'a, F> {
    pub(crate) fn new(program: &Program, deadline: Deadline<'a>, take: F) -> Self {
        let rule_memory_bytes =
            RULE_MEMORY_BYTES.min(ALL_MEMORY_BYTES / program.rules.len().max(1));
        let options = Options { rule_memory_bytes, ..Options::default() };
        Self { engine: Engine::new(program, options), deadline, take }
    }

    pub(crate) fn feed(&mut self, batch: Batch) -> Result<(), TimeUp> {
        self.drive(&Input::Batch(Cow::Owned(batch)))
    }

    fn drive(&mut self, input: &Input<'_>) -> Result<(), TimeUp> {
        self.engine.drive(input, STRIDE, |engine| {
            engine.drain_with(&mut self.take);
            (self.deadline)()
        })
    }

    /// Ends the input, whose last event had the time `last`. Names the rules that were stopped.
    pub(crate) fn end(mut self, last: Time) -> Result<Vec<String>, TimeUp> {
        self.drive(&Input::End(last))?;
        let stopped = self.engine.status().into_iter().filter_map(|status| {
            Some(format!("`{}` was stopped: {}", status.rule, status.overloaded?))
        });
        Ok(stopped.collect())
    }
}
