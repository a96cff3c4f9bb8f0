//! Runs checks and trials on a thread of their own. Only one runs at a time, so that they never
//! take more than one processor core from the fleet's rules.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use fogcep_node::Failure;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::core::trial::{Deadline, TimeUp};

/// How long a job may run, and how long it waits for its turn.
const MAX_TIME: Duration = Duration::from_secs(10);

static WORKERS: Semaphore = Semaphore::const_new(1);

/// The right to run one job.
pub(super) struct Worker(SemaphorePermit<'static>);

impl Worker {
    pub(super) async fn acquire() -> Result<Self, Failure> {
        match tokio::time::timeout(MAX_TIME, WORKERS.acquire()).await {
            Ok(Ok(permit)) => Ok(Self(permit)),
            _ => Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "other try-outs are under way")),
        }
    }

    pub(super) async fn run<T: Send + 'static>(
        self,
        job: impl FnOnce(Deadline) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let done = tokio::task::spawn_blocking(move || {
            let (_permit, began) = (self.0, Instant::now());
            job(&|| if began.elapsed() < MAX_TIME { Ok(()) } else { Err(TimeUp) })
        });
        done.await.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
    }
}

impl From<TimeUp> for Failure {
    fn from(_: TimeUp) -> Self {
        let message = format!("the rules took over {MAX_TIME:?}; try fewer events");
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }
}
