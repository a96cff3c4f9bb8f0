//! The ways in which an operator's request can fail.

use fogcep_language::Errors;

/// Why a request was refused. A refused request changes nothing.
#[derive(Debug, thiserror::Error)]
pub enum Refused {
    /// The rules would not compile after the change.
    #[error(transparent)]
    Rules(#[from] Errors),
    /// The request names something that the fleet does not have.
    #[error("the fleet has no {kind} `{name}`")]
    Unknown {
        /// `rule`, `node`, `sink` or `version`.
        kind: &'static str,
        /// The name that was given.
        name: String,
    },
    /// The request cannot be carried out, for this reason.
    #[error("{0}")]
    Impossible(String),
    /// The data folder failed.
    #[error(transparent)]
    Store(#[from] fogcep_store::Error),
}

impl Refused {
    pub(crate) fn unknown(kind: &'static str, name: impl ToString) -> Self {
        Self::Unknown { kind, name: name.to_string() }
    }
}
