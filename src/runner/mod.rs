//! Runs rules over a recording, on one thread or on several.

mod steps;
mod summary;
mod threads;

use std::io;

use fogcep_engine::{Engine, RuleStatus, Stride, shard};
use fogcep_model::columns::Results;
use fogcep_model::rules::Program;
use fogcep_model::{Name, Time};
use fogcep_recordings::{Input, Recording};

use steps::Steps;
pub(crate) use summary::Summary;

/// From this many rules on, their fixed cost for each batch outweighs the cache that small batches
/// save.
const MANY_RULES: usize = 16;
/// A batch then holds about so many events for each rule, within those bounds.
const BATCH_EVENTS_PER_RULE: usize = 128;
const LARGE_BATCH_EVENTS: [usize; 2] = [16_384, 131_072];

pub(crate) struct Runner<'a> {
    pub(crate) program: &'a Program,
    /// Only these rules run, and those that they depend on. If this is empty, all rules run.
    pub(crate) only: &'a [Name],
    pub(crate) inputs: &'a [Input],
    pub(crate) until: Option<Time>,
    pub(crate) threads: usize,
    pub(crate) engine: fogcep_engine::Options,
    pub(crate) reading: fogcep_recordings::Options,
}

pub(crate) trait Sink {
    /// Takes one rule's results of a step. Rules come in the program's order.
    fn take(&mut self, results: &Results);

    /// Every rule has given its results of this step.
    fn end_step(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Runner<'_> {
    /// Most recordings are sorted, so the first attempt assumes that. It gives `new_sink` true, and
    /// that sink must show nothing yet, because it is dropped if the recording is not sorted.
    pub(crate) fn run<S: Sink>(
        &self,
        new_sink: impl Fn(bool) -> S,
    ) -> anyhow::Result<(S, Summary)> {
        match self.attempt(true, &new_sink) {
            Err(error)
                if matches!(error.downcast_ref(), Some(fogcep_recordings::Error::Disorder)) =>
            {
                self.attempt(false, &new_sink)
            }
            outcome => outcome,
        }
    }

    fn attempt<S: Sink>(
        &self,
        assume_sorted: bool,
        new_sink: impl Fn(bool) -> S,
    ) -> anyhow::Result<(S, Summary)> {
        let running = self.running();
        let min_batch_events = match running.rules.len() {
            ..MANY_RULES => 0,
            rules => {
                (rules * BATCH_EVENTS_PER_RULE).clamp(LARGE_BATCH_EVENTS[0], LARGE_BATCH_EVENTS[1])
            }
        };
        let reading =
            fogcep_recordings::Options { assume_sorted, min_batch_events, ..self.reading.clone() };
        let recording = Recording::open(self.program, self.inputs, &reading)?;
        let mut sink = new_sink(recording.is_tentative());
        let mut steps = Steps::new(recording, self.until);
        let rules = match self.threads {
            ..=1 => feed(&running, &self.engine, &mut steps, &mut sink)?,
            threads => threads::feed(&running, &self.engine, threads, &mut steps, &mut sink)?,
        };
        Ok((sink, Summary { report: steps.into_report(), rules }))
    }

    fn running(&self) -> Program {
        if self.only.is_empty() {
            return self.program.clone();
        }
        self.program.part(&shard::with_dependencies(self.program, self.only))
    }
}

/// Runs one engine on this thread.
fn feed(
    program: &Program,
    options: &fogcep_engine::Options,
    steps: impl Iterator<Item = steps::Next>,
    sink: &mut impl Sink,
) -> anyhow::Result<Vec<RuleStatus>> {
    let mut engine = Engine::new(program, options.clone());
    for step in steps {
        engine.drive(&step?, Stride::WHOLE, |engine| {
            engine.drain_with(|results| sink.take(results));
            sink.end_step()
        })?;
    }
    Ok(engine.status())
}
