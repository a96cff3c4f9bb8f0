//! One result, as it is written.

use std::fmt;

use fogcep_model::Name;
use fogcep_model::columns::{Events, ResultId, Results};
use serde::{Deserialize, Serialize};

/// How sure a result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It stands.
    Final,
    /// Some input was absent. A final or a retracted result follows, under the same id.
    Provisional,
    /// The provisional result of this id was wrong.
    Retracted,
}

fogcep_proto::enumeration! {
    Status as fogcep_proto::results::Status { Final, Provisional, Retracted }
}

impl Status {
    /// `final`, `provisional` or `retracted`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Final => "final",
            Self::Provisional => "provisional",
            Self::Retracted => "retracted",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One result, and what is said about it when it is written.
#[derive(Clone, Copy, Debug)]
pub struct ResultRow<'a> {
    /// The results of its rule.
    pub events: &'a Events,
    /// Which of them.
    pub row: usize,
    /// Its id.
    pub id: ResultId,
    /// How sure it is.
    pub status: Status,
    /// Its place among the stored results.
    pub cursor: Option<u64>,
    /// The nodes whose input was absent.
    pub missing: &'a [Name],
    /// The sensors that stood in.
    pub estimated: &'a [Name],
}

impl<'a> ResultRow<'a> {
    /// That row as a final result, with nothing more to say.
    pub fn new(results: &'a Results, row: usize) -> Self {
        Self {
            events: &results.events,
            row,
            id: results.ids[row],
            status: Status::Final,
            cursor: None,
            missing: &[],
            estimated: &[],
        }
    }
}
