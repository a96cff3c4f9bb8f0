//! `ALARM` rules.

use serde::{Deserialize, Serialize};

use super::{Expr, Input};
use crate::{Duration, Name};

/// What an `ALARM` rule watches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    /// `ON`: source 0.
    pub input: Input,
    /// `WHERE`.
    pub filter: Option<Expr>,
    /// `PARTITION BY`: plain fields.
    pub keys: Vec<Expr>,
    /// `RAISE WHEN`.
    pub raise: Trigger,
    /// `CLEAR WHEN`; without it, the opposite of `raise`, at once.
    pub clear: Option<Trigger>,
    /// `REMIND EVERY`.
    pub remind: Option<Duration>,
    /// `EXPECT`: a table whose key has the types of `keys`.
    pub expect: Option<Name>,
}

/// What raises or clears an alarm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    /// The condition; none stands for `SILENT`.
    pub condition: Option<Expr>,
    /// `FOR`, as a duration.
    pub hold: Option<Expr>,
}

impl Alarm {
    /// Every expression in it.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let triggers = std::iter::once(&self.raise).chain(&self.clear);
        let triggers = triggers.flat_map(|t| t.condition.iter().chain(&t.hold));
        self.filter.iter().chain(&self.keys).chain(triggers)
    }
}
