//! How rules are doing.

use std::fmt;

use serde::{Deserialize, Serialize};

use fogcep_model::{Name, Time};

/// The most results that one event may give in one rule.
pub(crate) const MAX_RESULTS_PER_EVENT: usize = 1_000_000;

/// How one rule is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuleStatus {
    /// The rule's name.
    pub rule: Name,
    /// The events that reached the rule, once for each step or branch whose own conditions they
    /// met.
    pub events: u64,
    /// The results that the rule gave.
    pub results: u64,
    /// How often an expression gave null for a division by zero, an overflow or the like.
    pub faults: u64,
    /// About how much memory the rule's state takes.
    pub memory_bytes: usize,
    /// Why the rule was stopped, if it was.
    pub overloaded: Option<Overload>,
}

/// Why a rule was stopped. The other rules go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Overload {
    /// The rule gave its results before this time, and gives no others.
    pub at: Time,
    /// The limit that the rule outgrew, in words.
    pub cause: Box<str>,
}

impl Overload {
    #[cold]
    pub(crate) fn new(at: Time, cause: impl Into<Box<str>>) -> Self {
        Self { at, cause: cause.into() }
    }

    /// Says that the rule's `what` takes more than its share of memory.
    #[cold]
    pub(crate) fn memory(at: Time, what: &str, limit_bytes: usize) -> Self {
        let limit = match limit_bytes {
            bytes if bytes >= 1 << 20 => format!("{} MiB", bytes >> 20),
            bytes => format!("{bytes} bytes"),
        };
        Self::new(at, format!("its {what} outgrew the memory limit of {limit}"))
    }

    /// Says that the rule exceeds [`MAX_RESULTS_PER_EVENT`].
    #[cold]
    pub(crate) fn results(at: Time) -> Self {
        Self::new(at, "more than one million results for one event")
    }
}

impl fmt::Display for Overload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.at.is_finite() {
            write!(f, "{} at {}", self.cause, self.at)
        } else {
            self.cause.fmt(f)
        }
    }
}

impl std::error::Error for Overload {}
