//! Exponential backoff between attempts to reach a broker.

use std::fmt::Display;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A failure that goes on for the same reason is logged again after this long.
const REMINDER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Backoff {
    pause: Duration,
    logged: Option<(String, Instant)>,
}

impl Backoff {
    pub(crate) fn succeeded(&mut self) {
        *self = Self::default();
    }

    /// Logs why an attempt failed, unless that cause was logged lately, and waits until the next
    /// attempt.
    pub(crate) async fn after(&mut self, failure: impl Display) {
        let failure = failure.to_string();
        let is_known = |(old, at): &(String, Instant)| *old == failure && at.elapsed() < REMINDER;
        if !self.logged.as_ref().is_some_and(is_known) {
            tracing::warn!("{failure}; trying again");
            self.logged = Some((failure, Instant::now()));
        }
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        tokio::time::sleep(self.pause).await;
    }
}
