//! Runs rules aside from the fleet's, within limits of time and memory.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use fogcep_engine::{Engine, Options};
use fogcep_model::Time;
use fogcep_model::columns::{Batch, Results};
use fogcep_model::rules::Program;
use fogcep_node::Failure;
use tokio::sync::{Semaphore, SemaphorePermit};

const MAX_TIME: Duration = Duration::from_secs(10);
const RULE_MEMORY_BYTES: usize = 32 << 20;
const ALL_MEMORY_BYTES: usize = 256 << 20;
/// The clock is read after this many events of a stream, or after this long of timers.
const STRIDE: (usize, fogcep_model::Duration) = (256, fogcep_model::Duration::from_seconds(3600));

/// One at a time, so that trials never take more than a core from the fleet's own rules.
static TURN: Semaphore = Semaphore::const_new(1);

/// The right to run a trial or a check.
pub(super) struct Turn(
    #[expect(dead_code, reason = "it is given back when dropped")] SemaphorePermit<'static>,
);

impl Turn {
    /// Waits until no other is running.
    pub(super) async fn take() -> Result<Self, Failure> {
        let permit = tokio::time::timeout(MAX_TIME, TURN.acquire()).await.ok().and_then(Result::ok);
        permit.map(Self).ok_or_else(|| {
            Failure::new(StatusCode::SERVICE_UNAVAILABLE, "other try-outs are under way")
        })
    }

    /// Does that work on a thread of its own.
    pub(super) async fn spend<T: Send + 'static>(
        self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let done = tokio::task::spawn_blocking(move || {
            let _turn = self;
            work()
        });
        done.await.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
    }
}

/// An engine whose results go to `take`.
pub(super) struct Trial<F> {
    engine: Engine,
    position: Time,
    deadline: Instant,
    take: F,
}

impl<F: FnMut(&Results)> Trial<F> {
    pub(super) fn new(program: &Program, take: F) -> Self {
        let rule_memory_bytes =
            RULE_MEMORY_BYTES.min(ALL_MEMORY_BYTES / program.rules.len().max(1));
        let options = Options { rule_memory_bytes, ..Options::default() };
        let (engine, deadline) = (Engine::new(program, options), Instant::now() + MAX_TIME);
        Self { engine, position: Time::MIN, deadline, take }
    }

    pub(super) fn feed(&mut self, mut batch: Batch) -> Result<(), Failure> {
        while self.position < batch.until {
            if Instant::now() > self.deadline {
                let message = format!("the rules took over {MAX_TIME:?}; try fewer events");
                return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, message));
            }
            let events = batch.streams.iter().filter_map(|events| events.times.get(STRIDE.0));
            let timers = self.engine.next_deadline().map(|due| due.max(self.position) + STRIDE.1);
            let ends = events.copied().chain(timers).map(Time::next);
            self.position = ends.fold(batch.until, Time::min);
            self.engine.feed(&batch.take_before(self.position));
            self.engine.drain_with(&mut self.take);
        }
        Ok(())
    }

    /// Ends as a recording does whose last event had that time. Tells which rules were stopped.
    pub(super) fn end(mut self, last: Time) -> Result<Vec<String>, Failure> {
        self.engine.end_recording_at(last);
        self.feed(Batch::empty(Time::MAX))?;
        let stopped = self.engine.status().into_iter().filter_map(|status| {
            Some(format!("`{}` was stopped: {}", status.rule, status.overloaded?))
        });
        Ok(stopped.collect())
    }
}
