//! How much a journal keeps.

use fogcep_model::{Duration, Time};

/// How much a journal keeps.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The oldest segments are removed when the folder's files pass this size.
    pub size_bytes: u64,
    /// Events are removed this long after they were released, or up to an eighth later.
    pub age: Option<Duration>,
    /// Released events and results move to a segment when they take this much memory.
    pub tail_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let age = Some(Duration::from_seconds(7 * 86_400));
        Self { size_bytes: 1 << 30, age, tail_bytes: 2 << 20 }
    }
}

impl Limits {
    pub(super) fn admit(self, size_bytes: u64, oldest: Time, now: Time) -> bool {
        size_bytes <= self.size_bytes && self.age.is_none_or(|age| now <= oldest + age)
    }

    /// So many eighths of the size and of the age.
    pub(super) fn eighths(self, eighths: u8) -> Self {
        let age = self.age.map(|age| Duration::from_micros(age.micros() / 8 * i64::from(eighths)));
        Self { size_bytes: self.size_bytes / 8 * u64::from(eighths), age, ..self }
    }

    /// How much of a log of that size counts against the limit. The log holds the rules' state,
    /// which must not crowd all events and results out of the ring.
    pub(super) fn counted(self, log_bytes: u64) -> u64 {
        log_bytes.min(self.size_bytes / 2)
    }

    /// Whether a log that has held events since `dated` must be sealed. Only segments expire, so a
    /// trickle of events would otherwise stay for ever.
    pub(super) fn is_log_old(self, dated: Option<Time>, now: Time) -> bool {
        dated.is_some_and(|dated| !self.eighths(1).admit(0, dated, now))
    }
}
